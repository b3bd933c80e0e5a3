"""Loading student code statement by statement, the grade cache, and starting the worker."""

import json
import os
import site
import subprocess
import sys
from textwrap import indent
from unittest.mock import Mock
from zipfile import ZIP_STORED, ZipFile

import pytest
from grading import (
    PLAIN_SOLUTION,
    TWO_EXERCISES,
    make_notebook,
    read_csv_rows,
)
from programs import get_sandbox_options

from cot.grading.sandbox.launcher import Sandbox
from cot.grading.sandbox.session import Session
from cot.storage.resumable import ResumableDirectory
from cot.storage.wheel import create_zip

FUTURE_IMPORT = "from __future__ import annotations\ndef unused(a: Missing): pass\n"
LAZY_HELPER = "lazy from mine import plurality, keep_best"
COLAB_NOTICE = "# Commented out IPython magic to ensure Python compatibility.\n"
LOADING_CASES = {  # file name: (content, the expected notice and feedback)
    "shell.ipynb": (
        make_notebook(f"!pip install \\\n  numpy\n{PLAIN_SOLUTION}"),
        "is a shell command",
    ),
    "help.ipynb": (make_notebook(f"?max\nmin??\n{PLAIN_SOLUTION}"), "is the magic %pinfo"),
    "future.ipynb": (make_notebook(FUTURE_IMPORT + PLAIN_SOLUTION), ""),
    "written.ipynb": (
        make_notebook(f"%%writefile mine.py\n{PLAIN_SOLUTION}", "from mine import *"),
        "",
    ),
    "unused.ipynb": (make_notebook(f"%%writefile hw3.py\n{PLAIN_SOLUTION}"), ""),
    "main.ipynb": (make_notebook("if __name__ == '__main__':\n" + indent(PLAIN_SOLUTION, " ")), ""),
    "await.ipynb": (make_notebook(f"import asyncio\nawait asyncio.sleep(0)\n{PLAIN_SOLUTION}"), ""),
    "bare.py": (f"pip install numpy\n{PLAIN_SOLUTION}", "is a shell command"),
    "colab.py": (COLAB_NOTICE + indent(f"%%time\n{PLAIN_SOLUTION}", "# ", lambda _: True), ""),
    "run.zip": (
        create_zip(
            {
                "solution.py": b"%run mine",
                "mine.py": b"if 1:\n" + indent(PLAIN_SOLUTION, " ").encode(),
            }
        ),
        "",
    ),
    "slow.ipynb": (make_notebook("while True: pass", PLAIN_SOLUTION), "cell 1, line 1 timed out"),
    "catching.py": (
        f"while True:\n try:\n  while True: pass\n except BaseException: pass\n{PLAIN_SOLUTION}",
        "timed out",
    ),
    "pause.py": (f"import time; time.sleep(999)\n{PLAIN_SOLUTION}", ""),
    "missing.py": (
        PLAIN_SOLUTION.replace("import math", "import no_such, math"),
        "ModuleNotFoundError",
    ),
    "lazy.py": (
        PLAIN_SOLUTION.replace("import math", "lazy import math\nlazy from no_such import x"),
        "",
    ),
    "lazyhelper.zip": (
        create_zip({"solution.py": LAZY_HELPER.encode(), "mine.py": PLAIN_SOLUTION.encode()}),
        "",
    ),
    "lazycell.ipynb": (make_notebook(f"%%writefile mine.py\n{PLAIN_SOLUTION}", LAZY_HELPER), ""),
    "exported.py": (
        f"get_ipython().run_line_magic('matplotlib', '')\n{PLAIN_SOLUTION}",
        "%matplotlib",
    ),
    "magic.py": (f"%load_ext autoreload\n{PLAIN_SOLUTION}", "%load_ext"),
    "asserts.py": (
        f"assert plurality([]) == 1\n{PLAIN_SOLUTION}\ninput()",
        "input() is unavailable",
    ),
    "fatal.py": (
        f"import os\nos._exit(0)\n{PLAIN_SOLUTION}",
        "line 2 timed out, or terminated the process",
    ),
    "helper.zip": (
        create_zip(
            {"solution.py": b"from mine import *", "mine.py": f"1 / 0\n{PLAIN_SOLUTION}".encode()}
        ),
        "mine.py, line 1 raised ZeroDivisionError",
    ),
}


def test_skipped_statements_are_reported_and_lose_no_points(grade):
    files = {name: content for name, (content, _) in LOADING_CASES.items()}
    rows = grade(files, *TWO_EXERCISES, "--cpu-seconds", "1")
    for name, (_, expected_notice) in LOADING_CASES.items():
        student = name.partition(".")[0]
        assert (student, rows[student]["score"]) == (student, "10")
        notices = [line for line in grade.output.splitlines() if line.startswith(f"{student}: ")]
        assert len(notices) == bool(expected_notice) and expected_notice in "".join(notices), (
            student
        )
        assert expected_notice in grade.read_feedback(student)


def test_check_prints_skipped_statements(pytester):
    pytester.makepyfile(solution=f"import no_such\n{PLAIN_SOLUTION}")
    result = pytester.run(sys.executable, "-m", "cot", "check", "solution.py", *TWO_EXERCISES)
    assert (
        result.ret == 0 and "Skipped: solution.py, line 1 raised ModuleNot" in result.stdout.str()
    )


def test_function_can_import_helper_at_call_time(grade):
    source = "def plurality(answers):\n    import mine\n    return mine.plurality(answers)"
    files = {
        "a/solution.py": source,
        "a/mine.py": f"1 / 0\n{PLAIN_SOLUTION}",
        "b/solution.py": PLAIN_SOLUTION,
    }
    assert grade(files)["a"]["plurality"] == "5"


def test_canvas_copy_number_is_removed_from_helper_name(grade):
    files = {
        "ann_101_1_solution-2.py": "from tally import *",
        "ann_101_2_tally-2.py": PLAIN_SOLUTION,
    }
    assert grade(files)["101"]["score"] == "10"


def test_size_limit_ignores_non_source_files(grade, tmp_path):
    with ZipFile(zip_path := tmp_path / "work.zip", "w", ZIP_STORED) as archive:
        archive.writestr("solution.py", PLAIN_SOLUTION)
        archive.writestr("scan.pdf", bytes(25 << 20))
    assert grade({"ann_101_1_work.zip": zip_path.read_bytes()})["101"]["score"] == "10"


def test_installing_a_library_invalidates_cached_grades(grade, tmp_path, monkeypatch):
    (libraries := tmp_path / "libraries").mkdir()
    monkeypatch.setattr(site, "getsitepackages", lambda: [libraries])
    files = {"a.py": "if True:\n" + indent(f"import no_such\n{PLAIN_SOLUTION}", " ")}
    session_spy = Mock(wraps=Session)
    monkeypatch.setattr("cot.grading.grader.Session", session_spy)
    grade(files)
    grade(files)
    assert session_spy.call_count == 1
    (libraries / "no_such-1.0.dist-info").mkdir()
    grade(files)
    assert session_spy.call_count == 2


@pytest.mark.parametrize(("field", "value"), [("earned", "5"), ("earned", 99), ("feedback", 3)])
def test_invalid_cached_grade_is_recomputed(grade, field, value):
    first = grade({"a.py": PLAIN_SOLUTION})
    (path,) = set(grade.output_directory.glob("records/*.json")) - {
        grade.output_directory / "records/batch.json"
    }
    record = json.loads(path.read_text())
    record["grade"]["marks"][0][field] = value
    path.write_text(json.dumps(record))
    assert grade({"a.py": PLAIN_SOLUTION}) == first


def test_concurrent_run_in_output_directory_is_rejected(grade):
    with ResumableDirectory(grade.output_directory).lock_directory():
        grade({"a.py": PLAIN_SOLUTION}, status=2)
    assert "another run is writing" in grade.output
    grade({"a.py": PLAIN_SOLUTION})


def test_changed_score_is_reported_and_adjustment_is_applied(grade):
    grade({"a.py": PLAIN_SOLUTION, "b.py": PLAIN_SOLUTION})
    with (grade.output_directory / "adjustments.csv").open("a") as file:
        file.write("a,-1,late\n")
    rows = grade({"a.py": PLAIN_SOLUTION + "del keep_best", "b.py": PLAIN_SOLUTION})
    assert rows["a"]["score"] == "4" and grade.output.count("changed since") == 1
    assert "a: changed since the last run: keep_best was 5, and is now 0" in grade.output


def test_relative_path_to_python_starts_worker(tmp_path):
    (tmp_path / "in.zip").write_bytes(
        create_zip({"zoë_101_1_übung.py": f"?max\n{PLAIN_SOLUTION}".encode()})
    )
    python = os.path.relpath(sys.executable, tmp_path)
    options = ["--out", "out", *TWO_EXERCISES, *get_sandbox_options()]
    command = [python, "-m", "cot", "grade", "in.zip", *options]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (row,) = read_csv_rows(tmp_path / "out/grades.csv")
    assert (row["student"], row["score"]) == ("zoë", "10")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a file name")
def test_file_name_that_is_not_utf_8_is_graded(cot, tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "zo\udceb.py").write_text(PLAIN_SOLUTION)  # the byte 0xEB, which is ë in Latin-1
    options = ["--out", tmp_path / "out", *TWO_EXERCISES, *get_sandbox_options()]
    status, output = cot("grade", source, *options)
    assert status == 0, output
    assert [row["score"] for row in read_csv_rows(tmp_path / "out/grades.csv")] == ["10"]


@pytest.mark.needs("bubblewrap")
def test_sandbox_mounts_symlinked_python(tmp_path, monkeypatch):
    link = tmp_path / "home/.local/bin/python3"
    link.parent.mkdir(parents=True)
    link.symlink_to(os.path.realpath(sys.executable))
    subprocess.run([link, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "env"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "env/bin/python"))
    monkeypatch.setattr(sys, "base_prefix", os.path.realpath(sys.base_prefix))
    command = [
        *Sandbox().build_bubblewrap_prefix(),
        sys.executable,
        "-c",
        "import json; print(json.dumps([]))",
    ]
    assert subprocess.check_output(command, text=True) == "[]\n"
