import gc
import os
from pathlib import Path

import pytest

collect_ignore = ["exercises"]  # they run only on request: pytest claims/exercises


def pytest_configure():
    gc.set_threshold(100_000)  # avoids repeated collections while torch is imported


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """Distribute the chapters of a default run over two workers. `-n 0` keeps one process."""
    option = config.option
    # An option that names a file, as in `--solution solution.py`, can make pytest use the settings
    # of the whole repository. Those would run the doctests in the exercises' empty functions.
    option.doctestmodules = False

    if getattr(option, "numprocesses", 0) is not None or hasattr(config, "workerinput"):
        return  # the user passed -n, or this process is a worker
    paths = [Path(argument).resolve() for argument in config.args]
    has_all_files = paths == [Path(__file__).resolve().parent]
    is_filtered = option.keyword or option.markexpr or option.cot_claim
    is_interactive = option.usepdb or option.capture == "no"
    # Large models and slow recipes already use every core, and so does a sweep over seeds.
    uses_all_cores = option.cot_evidence == "all" or option.cot_slow or option.cot_seed is not None
    if has_all_files and not (is_filtered or is_interactive or uses_all_cores):
        option.numprocesses = 2
        option.dist = "loadfile"
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # one core for each worker
