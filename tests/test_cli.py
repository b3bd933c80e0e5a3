import os
import subprocess
import sys

import pytest
from faults import ALL_FAULTS

from cot.cli import COMMANDS
from cot.places import CHECKPOINTS, CLAIMS, PACKAGE, get_cache_directory


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["trian"], "nearest known: train"),
        (["download", "--out", "x"], "--out"),
        (["train", "twohop"], "nearest known: two-hop"),
        (["report", "--from", CLAIMS / "recipes.py", "--out", "nowhere"], "is not a run"),
    ],
)
def test_usage_error_prints_message_without_traceback(cot, arguments, expected_message):
    status, output = cot(*arguments)
    assert status == 2 and expected_message in output


def test_train_writes_committed_path_only_with_commit(cot, monkeypatch):
    written = []
    monkeypatch.setattr("cot.training.store.Store.train", lambda _, __, path: written.append(path))
    assert cot("train", "two-hop")[0] == cot("train", "two-hop", "--commit")[0] == 0
    assert written[0].is_relative_to(get_cache_directory())
    assert written[1] == CHECKPOINTS / "two-hop.safetensors"


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_example(cot, name):
    status, output = cot(name, "--help")
    assert status == 0 and f"\n  cot {name} " in output


def make_pytest_script(*options):
    return f"import pytest; assert pytest.main({[str(CLAIMS), *options]}) == 0"


@pytest.mark.parametrize(
    ("code", "module_names"),
    [
        ("import cot", "torch numpy pytest"),
        ("import cot.cli; cot.cli.main(['--help'])", "torch numpy pytest"),
        ("from cot.cli import *; [main([name, '-h']) for name in COMMANDS]", "torch matplotlib"),
        ("import cot.voting, cot.answers, cot.pencil", "torch"),
        ("import cot.cli.score, cot.cli.solve", "torch"),
        (make_pytest_script("--collect-only"), "torch matplotlib"),
        (make_pytest_script("-k", "votes_help"), "torch matplotlib"),
    ],
)
def test_slow_libraries_are_imported_lazily(code, module_names):
    check = f"{code}; import sys; assert not {module_names.split()} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def test_pyproject_config_preserves_exercise_selection_and_worker_count():
    """pytest takes an option's file for a test, and then reads pyproject.toml."""

    def run_pytest(*arguments):
        command = [sys.executable, "-m", "pytest", *arguments]
        env = {name: value for name, value in os.environ.items() if "XDIST" not in name}
        process = subprocess.run(
            command, cwd=CLAIMS.parent, env=env, capture_output=True, text=True
        )
        assert "configfile: pyproject.toml" in process.stdout
        return process.stdout

    output = run_pytest("claims/exercises", "--solution", "tests/solutions/plain.py")
    assert "= 9 passed in" in output
    assert "created: 2/2 workers" in run_pytest("claims", "-c", "pyproject.toml", "--setup-plan")


@pytest.mark.parametrize("fault", ALL_FAULTS, ids=lambda fault: fault[0])
def test_fault_pattern_occurs_exactly_once(fault):
    assert (PACKAGE / fault[1]).read_text(encoding="utf-8").count(fault[2]) == 1
