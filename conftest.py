"""The claims' options and fixtures come from the installed plugin, `cot.harness.plugin`."""

import os

pytest_plugins = ["pytester"]


def pytest_configure(config):
    # Tests that download or install are slow, so they run only if `-m` asks for them.
    # In `addopts`, this would look to claims/conftest.py as if the user had chosen some claims.
    config.option.markexpr = config.option.markexpr or "not download and not installed"

    # If each of several processes takes every core, torch's threads wait for each other,
    # and the run takes ten times as long.
    if getattr(config.option, "numprocesses", 0):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
