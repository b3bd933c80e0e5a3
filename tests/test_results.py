"""Results are validated when they are recorded and loaded, and an incomplete run is rejected."""

import json
import resource
import subprocess
import sys
from math import inf, nan

import numpy as np
import pytest
import torch
from courses import TemporaryCourse

from cot.errors import InputError
from cot.harness.figures import Figures
from cot.harness.runs import read_run
from cot.stats import Figure

SOURCE = '''
import os
import numpy as np
import pytest
import torch
from cot.harness import claim
from cot.stats import Figure

@pytest.fixture
def coin():
    pass

@claim("heads", evidence="exact", scope="A coin.")
def test_heads(figures, coin):
    """The coin mostly shows heads."""
    points = {step: torch.tensor(0.5) for step in np.arange(1, 3)}
    figures.plot("step", "loss", {np.int64(7): points, "b": {torch.tensor(0.25): np.float32(2)}})
    figures.bars("share", {"a": Figure(np.float32(0.5), np.int64(4), torch.tensor(0.0), 1, "rate")})
    assert figures.rate("heads", torch.arange(100) < 90).low > 0.6
'''
RECORDERS = {
    "outcome": lambda figures, x: figures.rate("a", [1.0, x]),
    "after": lambda figures, x: figures.gain([1, x], [0, 1]),
    "before": lambda figures, x: figures.gain([0, 1], [1, x]),
    "mean": lambda figures, x: figures.mean("a", [1, 2, x]),
    "exact": lambda figures, x: figures.exact("a", x),
    "chance": lambda figures, x: figures.chance("a", x),
    "interval": lambda figures, x: figures.record("a", Figure(0.5, 2, 0, x, "rate")),
    "bar": lambda figures, x: figures.bars("y", {"a": Figure(x, 2, 0, 1, "rate")}),
    "x": lambda figures, x: figures.plot("x", "y", {"a": {x: 1}}),
    "y": lambda figures, x: figures.plot("x", "y", {"a": {1: x}}),
    "band": lambda figures, x: figures.plot("x", "y", {"a": {1: Figure(1, 2, x, 1, "mean")}}),
}


@pytest.fixture
def course(pytester):
    return TemporaryCourse(pytester, SOURCE)


@pytest.mark.parametrize("convert", [float, np.float32, torch.tensor])
@pytest.mark.parametrize("name", RECORDERS)
def test_only_finite_numbers_are_recorded(name, convert):
    RECORDERS[name](Figures(), convert(1.0))
    for number in (nan, inf, -inf):
        with pytest.raises(InputError, match="finite"):
            RECORDERS[name](Figures(), convert(number))


@pytest.mark.parametrize("options", [[], ["-n", "1"]])
def test_numpy_and_torch_scalars_are_saved_as_numbers(course, options):
    course.accept("-W", "error::UserWarning", *options)
    line_plot, bar_plot = course.read_claims()["heads"]["plots"]
    assert line_plot["lines"] == {"7": [[1, 0.5], [2, 0.5]], "b": [[0.25, 2]]}
    assert bar_plot["bars"] == {"a": [0.5, 4, 0, 1, "rate"]}
    assert course.run_pytest("--strict-drift", *options)[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ('"value": 0.9', '"value": NaN', "heads.value"),
        ('"n": 100', '"n": 0', "figures.heads"),
        ('"status": "holds"', '"status": "fine"', "status"),
        ('"id": "heads"', '"id": "../heads"', "id"),
        ('"scope": "A coin.",', "", "scope"),
    ],
)
def test_invalid_run_error_names_field(course, old, new, field):
    course.run_pytest()
    course.run_file.write_text(course.run_file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"invalid .*{field}: .*regenerate it"):
        read_run(course.run_file)


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("    points =", "    os._exit(1)\n    points =", ["-n1", "--max-worker-restart=0"]),
        ("    points =", "    os._exit(1)\n    points =", ["-n1"]),
        ("    pass", "    os._exit(1)", ["-n1", "--max-worker-restart=0"]),
        ("import torch", "os._exit(1)", ["-n1", "--max-worker-restart=0"]),
        ("import torch", "import missing_module", ["-n1"]),
        ("import torch", "import missing_module", []),
        ("    points =", "    pytest.exit('stop')\n    points =", []),
        ("    points =", "    pytest.exit('stop', returncode=0)\n    points =", []),
    ],
)
def test_incomplete_run_is_saved_with_errors_and_rejected(course, cot, old, new, options):
    course.edit_source(old, new)
    assert course.run_pytest(*options)[0] != 0
    saved = json.loads(course.run_file.read_text())
    assert saved["errors"] and not saved["whole"]
    for command in ("report", "slides"):
        status, output = cot(command, "--from", course.run_file, "--out", "out")
        assert status == 2 and saved["errors"][0] in output
    assert not (course.path / "out").exists()


@pytest.mark.parametrize("option", ["--accept", "--claims-json=run.json"])
def test_write_error_is_reported_and_preserves_files(course, option):
    course.accept()
    before = {path: path.read_bytes() for path in (course.ledger_file, course.run_file)}
    course.edit_source("< 90", "< 80")
    process = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "claims", "-s", "-p", "no:cacheprovider", option],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert "cannot write" in process.stdout and "File too large" in process.stdout
    assert {path: path.read_bytes() for path in before} == before
    assert not list(course.path.rglob("*.partial"))


@pytest.mark.parametrize(
    "name", ["claims/test_temporary.py", "claims/ledger.json", "claims", "a.json"]
)
def test_claims_json_does_not_overwrite_other_files(course, name):
    course.accept()
    course.ledger_file.copy(course.path / "a.json")
    before = [course.test_file.read_bytes(), course.ledger_file.read_bytes()]
    assert course.run_pytest("--claims-json", name)[0] == pytest.ExitCode.USAGE_ERROR
    assert [course.test_file.read_bytes(), course.ledger_file.read_bytes()] == before
