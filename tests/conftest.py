import os
import re
import sys

import cyclopts  # noqa: F401 - pytester unloads the modules that a test imports first
import pytest
from grading import grade_fixture  # noqa: F401
from hypothesis import Phase, settings
from programs import require_program

from cot.cli import main
from cot.places import ROOT
from cot.tasks.two_hop import TwoHop
from cot.training.recipe import Recipe
from cot.transformer import ModelConfig

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
# A mutant need only fail, and shrinking its example would take most of the time.
settings.register_profile("mutants", settings.get_profile("seeded"), phases=[Phase.generate])
settings.load_profile("mutants" if "MUTANT_UNDER_TEST" in os.environ else "seeded")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for program in mark.args:
            require_program(program)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture(autouse="MUTANT_UNDER_TEST" in os.environ)
def nothing_cached():
    """mutmut tries a mutant on the tests that called its function, and a cache would hide calls."""
    for name, module in list(sys.modules.items()):
        for member in vars(module).values() if name.startswith("cot.") else ():
            if hasattr(member, "cache_clear"):
                member.cache_clear()


@pytest.fixture
def toy():
    """A recipe that trains in a blink."""
    return Recipe("toy", TwoHop(shown=0.05), ModelConfig(width=16), steps=30, batch_tokens=256)


@pytest.fixture
def cot(capsys):
    """Run the command line; returns its exit status and all that it printed."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run_command


@pytest.fixture
def doc_code():
    """The Python block on a page of the docs that contains the given text."""

    def find_block(page, text):
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        (block,) = (block for block in blocks if text in block)
        return block

    return find_block
