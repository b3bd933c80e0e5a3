"""The package as users get it: in a clean environment, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pytest
from programs import is_sandbox_usable

from cot.places import ROOT

pytestmark = pytest.mark.installed
NO_COMPILING = {"PIP_NO_COMPILE": "0"}  # for this option, pip reads 0 as "do not compile"


def run_command(*command, **options):
    process = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert process.returncode == 0, (process.stdout + process.stderr)[-3000:]
    return process.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.needs("git"))])
def test_cot_check_runs_from_a_clean_installation(source, tmp_path):
    if source == "wheel":
        # This builds the wheel from the source distribution, so that both are tested.
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run_command(sys.executable, "-m", "venv", tmp_path / "env")
    run_command(tmp_path / "env/bin/pip", "install", "--no-compile", "torch==2.16.0")
    # As on a hosted service, a notebook's first cell installs the package.
    hosted = tmp_path / "hosted"
    address = package.as_uri() if source == "wheel" else package
    run_command(sys.executable, "-m", "cot", "notebooks", "--out", hosted, "--source", address)
    next(hosted.glob("*.whl")).unlink()
    cells = json.loads((hosted / "lecture_1.ipynb").read_text())["cells"]
    first_cell = "".join(cells[1]["source"]) + "\nimport cot"
    run_command(
        tmp_path / "env/bin/python", "-c", first_cell, cwd=hosted, env=os.environ | NO_COMPILING
    )
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --from-another-project")
    cot = tmp_path / "env/bin/cot"
    selection = ["-m", "card"] if source == "git" else []
    output = run_command(cot, "check", "--strict-drift", *selection, cwd=tmp_path)
    assert "unseen-combinations" in output and ": retrained in" not in output
    assert "slides.md" in run_command(cot, "slides", "--out", "deck", "2", cwd=tmp_path)
    assert "lecture_3.ipynb" in run_command(cot, "notebooks", "--out", "labs", cwd=tmp_path)
    solution = ROOT / "tests/solutions/plain.py"
    assert "9 passed" in run_command(cot, "check", "--solution", solution, cwd=tmp_path)
    if is_sandbox_usable():  # our solutions now lie inside the environment that the sandbox shows
        (reference_path,) = tmp_path.glob("env/lib/*/site-packages/cot/voting.py")
        probe = f"import os; assert not os.path.exists({str(reference_path)!r})"
        (tmp_path / "a.py").write_text(f"{probe}\n{solution.read_text()}")
        output = run_command(
            cot, "grade", "a.py", "--out", "out", "--exercise", "plurality", cwd=tmp_path
        )
        assert "skipped" not in output  # so the probe's assertion held
        assert "a,a,graded,false,5,5" in (tmp_path / "out/grades.csv").read_text()
        # Libraries in a temporary directory, as here, must not be taken for the student's helpers.
        output = run_command(
            cot, "grade", solution.with_name("arrays.py"), "--out", "arrays", cwd=tmp_path
        )
        assert "skipped" not in output and ",45,45," in (tmp_path / "arrays/grades.csv").read_text()
    shutil.rmtree(tmp_path / "env")


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="Gradescope's scripts run as root"
)
def test_gradescope_zip_runs_in_gradescope_directory_layout(cot):
    with TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        root, venv = Path(scratch, "autograder"), Path(scratch, "opt")
        cot("gradescope", "--out", root / "a.zip", "--seed", 5)
        with ZipFile(root / "a.zip") as archive:
            archive.extractall(root / "source")
        for directory in ("submission", "results"):
            (root / directory).mkdir(mode=0o777)
        settings = {
            "COT_ROOT": root,
            "COT_VENV": venv,
            "COT_TORCH": "torch==2.16.0",
        }
        env = os.environ | {name: str(value) for name, value in settings.items()}
        run_command("bash", root / "source/setup.sh", env=env)

        def grade_source(source):
            (root / "submission/solution.py").write_text(source)
            run_command("bash", root / "source/run_autograder", env=env, cwd=root)
            results = json.loads((root / "results/results.json").read_text())
            assert results["score"] == sum(test["score"] for test in results["tests"])
            return results["score"], results["output"]

        plain = (ROOT / "tests/solutions/plain.py").read_text()
        arrays = (ROOT / "tests/solutions/arrays.py").read_text()
        assert grade_source(plain) == grade_source(arrays) == (45, "")
        assert grade_source(f"%matplotlib inline\n{plain}")[0] == 45  # this needs IPython in there
        _, message = grade_source(f"import torch\nbytearray(400 << 20)\n{plain}")
        assert "line 2 raised MemoryError" in message
        (reference_path,) = venv.glob("lib/*/site-packages/cot/voting.py")
        for path, mode in (
            (reference_path, "r"),
            (root / "source/settings.json", "r"),
            (root / "results/results.json", "w"),
        ):
            _, message = grade_source(f"open({str(path)!r}, {mode!r})\n{plain}")
            assert "line 1 raised PermissionError" in message
