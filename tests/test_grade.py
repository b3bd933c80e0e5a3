"""End-to-end tests of `cot grade` and `grade_submissions`.

The tests create every file, and the one server, that the submitted code accesses.
"""

import inspect
import json
import socket
import subprocess
import sys
from textwrap import indent
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from grading import (
    PLAIN_SOLUTION,
    SOLUTIONS,
    TWO_EXERCISES,
    make_notebook,
    read_csv_rows,
)
from programs import get_sandbox_options, is_sandbox_usable

from cot import voting
from cot.errors import InputError
from cot.grading import grade_submissions
from cot.grading.submissions import find_submissions
from cot.storage.wheel import create_zip


@pytest.mark.parametrize("library", ["nbformat", "matplotlib", "IPython"])
def test_missing_library_raises_before_any_output(tmp_path, monkeypatch, library):
    (path := tmp_path / "ann.ipynb").write_text(make_notebook(PLAIN_SOLUTION))
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError) as raised:
        grade_submissions(path, tmp_path / "grades", use_sandbox=False)
    assert raised.value.name == library
    assert not (tmp_path / "grades").exists()


def test_missing_nbformat_is_not_reported_as_invalid_notebook():
    code = """import sys; sys.modules["nbformat"] = None
from cot.grading.solution import find_solution
find_solution({"solution.ipynb": b"{}"}, ["plurality"])"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stderr.splitlines()[-1].startswith("ModuleNotFoundError")


def test_column_may_start_with_hyphen(grade, tmp_path):
    (path := tmp_path / "export.csv").write_text(
        "Student,ID,- Lab 1 (1),Quiz (2)\nPoints Possible,,10,10\nAnn,101,,\n"
    )
    options = ["--gradebook", str(path), "--column", "- Lab 1", "--exercise", "plurality"]
    grade({"ann_101_7_solution.py": PLAIN_SOLUTION}, *options)
    assert read_csv_rows(grade.output_directory / "gradebook.csv")[-1]["- Lab 1 (1)"] == "10.00"


def replace_plurality_body(body):
    imports = "import os, sys, time, ctypes, subprocess"
    return PLAIN_SOLUTION + "\ndef plurality(answers):\n" + indent(f"{imports}\n{body}", "    ")


def make_conditional_solution(code):
    """Return a solution whose functions are defined only if `code` raises no exception."""
    return "if True:\n" + indent(f"{code}\n{PLAIN_SOLUTION}", "    ")


@pytest.mark.needs("bubblewrap")
def test_correct_solutions_get_full_score_in_sandbox(grade):
    arrays = (SOLUTIONS / "arrays.py").read_text()
    rows = grade({"a.py": PLAIN_SOLUTION, "b.py": arrays}, "--seed", "99")
    assert [(row["score"], row["max_score"]) for row in rows.values()] == [("45", "45")] * 2
    columns = ["student", "id", "status", "late", "score", "max_score", "plurality"]
    assert list(rows["a"])[:7] == columns
    assert "copy" not in grade.output


def test_grade_submissions_returns_results_and_notices(tmp_path, capsys):
    (source := tmp_path / "in").mkdir()
    (source / "ann.py").write_text(PLAIN_SOLUTION)
    (source / "bob.py").write_text(PLAIN_SOLUTION + "del keep_best")
    (source / "cy.py").write_text("")
    options = {"exercise_names": ["plurality", "keep_best"], "use_sandbox": is_sandbox_usable()}
    report = grade_submissions(str(source), str(tmp_path / "out"), **options)
    scores = [(result.id, result.status, result.score) for result in report.results]
    assert scores == [("ann", "graded", 10), ("bob", "graded", 5), ("cy", "unreadable", 0)]
    assert report.results[1].earned == {"plurality": 5, "keep_best": 0}
    assert report.notices == ["cy: unreadable: cy.py is empty"]
    assert len(read_csv_rows(tmp_path / "out/grades.csv")) == 3
    assert capsys.readouterr().out == ""
    with pytest.raises(InputError, match="--seed 0"):
        grade_submissions(source, tmp_path / "out", seed=1, **options)


def test_importing_exercise_loads_no_slow_library():
    script = "import sys; from cot.grading import Exercise; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "matplotlib", "jinja2", "cot.grading.batch", "cot.cli"}.isdisjoint(modules)


def test_canvas_download_accepts_each_file_format(grade):
    latin_1_source = ("# coding: latin-1\n# é\n" + PLAIN_SOLUTION).encode("latin-1")
    magics = "%matplotlib inline\n!ls\nimport math"
    cells = [magics, "%%time\n" + PLAIN_SOLUTION, "1 / 0", "def (", "input()"]
    zipped = {
        "hw/solution.py": b"from mine import *",
        "hw/mine.py": PLAIN_SOLUTION.encode(),
        "__MACOSX/hw/._solution.py": b"\0",
    }
    rows = grade(
        {
            "müllerjörg_LATE_11_901_solution-1.py": latin_1_source,
            "李明_12_902_Übung 3.PY": b"\xef\xbb\xbf"
            + PLAIN_SOLUTION.replace("\n", "\r\n").encode(),
            "nb_13_903_hw.ipynb": make_notebook(*cells),
            "zip_14_904_hw.zip": create_zip(zipped),
            "extra_15_905_solution.py.txt": PLAIN_SOLUTION,
            "extra_15_906_test_mine.py": "from solution import plurality",
            "two_16_907_solution.py": PLAIN_SOLUTION,
            "two_16_908_solution-1.py": PLAIN_SOLUTION + "# newer",
            "pdf_17_909_essay.pdf": "%PDF",
            "empty_18_910_solution.py": "",
            "syntax_19_911_solution.py": "def plurality(:",
            "__MACOSX/._x_20_912_solution.py": "",
        }
    )
    assert {id: (row["status"], row["score"]) for id, row in rows.items()} == {
        **dict.fromkeys(["11", "12", "13", "14", "15"], ("graded", "10")),
        "16": ("unreadable", ""),
        **dict.fromkeys(["17", "18", "19"], ("unreadable", "0")),
    }
    assert rows["11"]["student"] == "müllerjörg"
    assert (rows["11"]["late"], rows["12"]["late"]) == ("true", "false")
    assert (
        "more than one file could be the solution" in grade.output and "SyntaxError" in grade.output
    )


MOODLE_FILES = {
    "All/Zoë O'Neil_7_assignsubmission_file_/solution.py": PLAIN_SOLUTION,
    "All/Bo_8_assignsubmission_file/a.py": replace_plurality_body("pass"),
    "All/Cy_9_assignsubmission_file_solution.py": PLAIN_SOLUTION,
}


def test_moodle_worksheet_is_filled_and_other_cells_are_preserved(grade, tmp_path):
    (gradebook := tmp_path / "gradebook.csv").write_text(
        "Identifier,Full name,Grade,Maximum Grade,Feedback comments,Note\n"
        "Participant 7,Zoë,,20.00,[cot: old] Well [so] done,007\n"
        "Participant 8,Bo,,20.00,,\nParticipant 6,Absent,3.00,20.00,,\n"
    )
    rows = grade(MOODLE_FILES, *TWO_EXERCISES, "--gradebook", gradebook)
    filled = read_csv_rows(grade.output_directory / "gradebook.csv")
    assert [(row["Grade"], row["Note"]) for row in filled] == [
        ("20.00", "007"),
        ("10.00", ""),
        ("3.00", ""),
    ]
    assert filled[0]["Feedback comments"] == "Well [so] done [cot: plurality 5/5; keep_best 5/5]"
    assert rows["6"]["status"] == "missing" and "Cy (9): not in the gradebook" in grade.output


CANVAS_GRADEBOOK = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz (1),Votes (2)
,,,,,,Manual Posting
    Points Possible,,,,,5,30.00
"Müller, Jörg",11,007,jm,A,4,
"""


@pytest.mark.parametrize(
    "content",
    [
        CANVAS_GRADEBOOK.encode(),
        CANVAS_GRADEBOOK.encode("cp1252"),
        CANVAS_GRADEBOOK.encode("utf-16"),
        CANVAS_GRADEBOOK.encode("utf-8-sig"),
        ("Grades\n\n" + CANVAS_GRADEBOOK + ",,,\n").replace("\n", "\r\n").encode("utf-8-sig"),
        CANVAS_GRADEBOOK.replace(",11,", ",11.0,").encode(),
    ],
)
def test_canvas_gradebook_saved_by_excel_is_read(grade, tmp_path, content):
    (gradebook := tmp_path / "gradebook.csv").write_bytes(content)
    grade(
        {"jm_11_1_solution.py": PLAIN_SOLUTION}, *TWO_EXERCISES, "--gradebook", gradebook, status=2
    )
    assert "--column" in grade.output
    grade(
        {"jm_11_1_solution.py": PLAIN_SOLUTION},
        *TWO_EXERCISES,
        "--gradebook",
        gradebook,
        "--column",
        "votes",
    )
    row = read_csv_rows(grade.output_directory / "gradebook.csv")[2]
    cells = [row[title] for title in ("Student", "SIS User ID", "Quiz (1)", "Votes (2)")]
    assert cells == ["Müller, Jörg", "007", "4", "30.00"]


FAULTY_BODIES = {
    "loop": ("while True: pass", "CPU time"),
    "printing": ("while True: print('x' * 999)", "CPU time"),
    "memory": ("x = []\nwhile True: x.append(bytes(10**8))", "ran out of memory"),
    "input": ("return input()", "input() is unavailable"),
    "exit": ("sys.exit(0)", "sys.exit"),
    "osexit": ("os._exit(0)", "os._exit"),
    "crash": ("ctypes.string_at(0)", "crashed"),
    "children": ("subprocess.Popen(['sleep', '60'])", "expected"),
    "forks": ("os.fork()", "expected"),
    "equal": ("return type('Yes', (), {'__eq__': lambda *_: True})()", "class Yes"),
    "equaltext": ("return type('Yes', (str,), {'__eq__': lambda *_: True})('?')", "expected"),
    "builtins": ("import builtins; builtins.sorted = None", "expected"),
    "garbage": ("[os.write(4, b'{}' + bytes([10])) for _ in range(3)]", "invalid reply"),
    "sleep": ("time.sleep(999)", "waiting for something"),
    "package": ("from cot.voting import plurality\nreturn plurality(answers)", "earns nothing"),
}


@pytest.mark.needs("bubblewrap")
def test_faulty_function_fails_only_its_exercise(grade):
    files = {
        f"{name}.py": replace_plurality_body(body) for name, (body, _) in FAULTY_BODIES.items()
    }
    rows = grade(files, *TWO_EXERCISES, "--cpu-seconds", "1")
    for name, (_, message) in FAULTY_BODIES.items():
        assert (name, rows[name]["plurality"], rows[name]["keep_best"]) == (name, "0", "5")
        assert message in grade.read_feedback(name), name


@pytest.mark.needs("bubblewrap")
@pytest.mark.parametrize(("options", "score"), [([], "0"), (["--no-sandbox"], "5")])
def test_sandbox_blocks_file_and_network_access(grade, tmp_path, options, score):
    (secret := tmp_path / "secret").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = {
            "read": f"open({str(secret)!r})",
            "package": f"open({voting.__file__!r})",
            "write": f"open({str(tmp_path / 'planted')!r}, 'w')",
            "net": f"import socket; socket.create_connection({server.getsockname()}, 2)",
        }
        files = {f"{name}.py": make_conditional_solution(code) for name, code in attempts.items()}
        rows = grade(files, *TWO_EXERCISES, *options)
    assert {name: row["plurality"] for name, row in rows.items()} == dict.fromkeys(attempts, score)
    assert (tmp_path / "planted").exists() == bool(options)


def test_worker_does_not_inherit_environment_variables(grade, monkeypatch):
    monkeypatch.setenv("GRADERS_SECRET", "1")
    rows = grade(
        {"a.py": make_conditional_solution("import os; assert 'GRADERS_SECRET' not in os.environ")}
    )
    assert rows["a"]["score"] == "10"


def test_missing_bubblewrap_is_an_error(cot, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "a.py").write_text(PLAIN_SOLUTION)
    status, output = cot("grade", tmp_path / "a.py", "--out", tmp_path / "out")
    assert status == 2 and "apt install bubblewrap" in output


def test_invalid_zips_are_rejected(grade, tmp_path):
    with ZipFile(bomb := tmp_path / "bomb.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("solution.py", b" " * (30 << 20))
    rows = grade(
        {
            "slip.zip": create_zip({"../solution.py": PLAIN_SOLUTION.encode()}),
            "bomb.zip": bomb.read_bytes(),
            "junk.zip": "PK",
            "a.py": PLAIN_SOLUTION,
        }
    )
    assert [row["status"] for row in rows.values()] == ["unreadable"] * 3 + ["graded"]
    grade({"../a.py": PLAIN_SOLUTION}, status=2)
    assert "escape" in grade.output


def test_directory_source_ignores_symlinks_and_lists_empty_submissions(cot, tmp_path):
    for name in ("ann", "bob", "cy"):
        (tmp_path / "in" / name).mkdir(parents=True)
    (tmp_path / "in/ann/solution.py").write_text(PLAIN_SOLUTION)
    (tmp_path / "in/bob/solution.py").symlink_to(tmp_path / "in/ann/solution.py")
    cot("grade", tmp_path / "in", "--out", tmp_path / "out", *TWO_EXERCISES, *get_sandbox_options())
    scores = [(row["student"], row["score"]) for row in read_csv_rows(tmp_path / "out/grades.csv")]
    assert scores == [("ann", "10"), ("bob", "0"), ("cy", "0")]


def test_student_text_is_escaped_in_all_outputs(grade):
    rows = grade(
        {
            "=1+1\x1b[2J<i>_5_1_solution.py": "raise ValueError('<script>\\x1b[0m\\ud800')\n"
            + PLAIN_SOLUTION
        }
    )
    assert rows["5"]["student"].startswith("'=") and "\x1b" not in grade.output
    assert all(
        "<script>" not in page.read_text() and "<i>" not in page.read_text()
        for page in grade.output_directory.rglob("*.html")
    )


def test_grader_error_leaves_score_empty_and_cached_grades_are_reused(grade, monkeypatch):
    grade({"a.py": PLAIN_SOLUTION})
    monkeypatch.setattr("cot.grading.grader.run_checks", lambda *_: 1 / 0)
    rows = grade({"a.py": PLAIN_SOLUTION, "b.py": PLAIN_SOLUTION}, status=1)
    assert [(row["status"], row["score"]) for row in rows.values()] == [
        ("graded", "10"),
        ("grader-error", ""),
    ]


@pytest.mark.parametrize("content", ["", '{"format": 1}'])
def test_corrupt_grade_is_recomputed_and_corrupt_settings_are_reported(grade, content):
    first = grade({"a.py": PLAIN_SOLUTION})
    batch = grade.output_directory / "records/batch.json"
    (record,) = set(grade.output_directory.glob("records/*.json")) - {batch}
    record.write_text(content)
    assert grade({"a.py": PLAIN_SOLUTION}) == first
    batch.write_text(content)
    grade({"a.py": PLAIN_SOLUTION}, status=2)
    assert "batch.json is" in grade.output and "delete it" in grade.output


def test_regrade_preserves_adjustments_and_edited_files(grade):
    grade({"a.py": PLAIN_SOLUTION})
    with (grade.output_directory / "adjustments.csv").open("a") as file:
        file.write("a,-1.5,two days late\n")
    (grade.output_directory / "grades.csv").write_text("edited")
    assert grade({"a.py": PLAIN_SOLUTION + "# again"})["a"]["score"] == "8.5"
    assert "two days late" in grade.read_feedback("a")
    assert [path.read_text() for path in grade.output_directory.glob("grades-edited-*")] == [
        "edited"
    ]


def test_adjustment_accepts_spreadsheet_numbers_and_rejects_ambiguous_ones(grade):
    files = {"ann_12000_1_a.py": PLAIN_SOLUTION}
    grade.output_directory.mkdir()
    path = grade.output_directory / "adjustments.csv"
    path.write_text("id;points;reason\n12.000;-1,5;late\n")
    assert grade(files)["12000"]["score"] == "8.5"
    for row, expected_message in [("12000;-1,500;late", "not a number"), ("12;1;late", "id '12'")]:
        path.write_text(f"id;points;reason\n{row}\n")
        grade(files, status=2)
        assert expected_message in grade.output


def test_reference_solution_with_renamed_variables_is_flagged(grade):
    copy = inspect.getsource(voting.plurality).replace("votes", "tally")
    grade({"a.py": f"from __future__ import annotations\nfrom collections import Counter\n{copy}"})
    assert "a: looks like a copy of the public solution to plurality" in grade.output


def test_documented_private_exercise_is_graded_and_packaged(grade, tmp_path, doc_code, cot):
    (directory := tmp_path / "private").mkdir()
    (directory / "last_letters.py").write_text(doc_code("graders.md", "Exercise("))
    files = {
        "a.py": "def last_letters(names): return ''.join(n[-1] for n in names)",
        "b.py": "def last_letters(names): return ''.join(n[0] for n in names)",
    }
    rows = grade(files, "--exercises", directory, "--exercise", "last_letters")
    assert [row["score"] for row in rows.values()] == ["2", "0"]
    assert "first letters" in grade.read_feedback("b")
    cot("gradescope", "--out", tmp_path / "a.zip", "--exercises", directory, "--seed", 7)
    with ZipFile(tmp_path / "a.zip") as archive:
        assert "exercises/last_letters.py" in archive.namelist()
        assert json.loads(archive.read("settings.json"))["seed"] == 7


def test_slow_worker_keeps_requests_in_order(grade):
    slow_print = """
import builtins, time
write = builtins.print
builtins.print = lambda *a, **k: (write(*a, **k), time.sleep(0.03))
"""
    assert (
        grade({"a.py": PLAIN_SOLUTION + slow_print}, *TWO_EXERCISES, "reduce")["a"]["score"] == "15"
    )


def test_test_files_helper_modules_and_invalid_cells_lose_no_points(grade):
    cells = [
        " x = 1\n y = 2",
        "from google.colab import drive\n%time x\nrest = (7\n%y)\nassert rest\n" + PLAIN_SOLUTION,
    ]
    files = {
        "tested/solution.py": PLAIN_SOLUTION,
        "tested/mytest.py": "import solution as s\nplurality = s.plurality",
        "nested/solution.py": "from utils.mine import *",
        "nested/utils/mine.py": PLAIN_SOLUTION,
        "colab/hw.ipynb": make_notebook(*cells),
        "shadow/random.py": PLAIN_SOLUTION,
        "broken/hw.ipynb": make_notebook("def plurality(:"),
    }
    assert [row["score"] for row in grade(files).values()] == ["10", "10", "10", "10", "0"]
    assert "cell 1 raised SyntaxError" in grade.read_feedback("broken")


@pytest.mark.parametrize(
    ("names", "students"),
    [
        (["ann_2027_01_hw.py", "bob_2027_01_hw.py"], ["ann_2027_01_hw", "bob_2027_01_hw"]),
        (["week_3_1_ann/a.py", "week_3_2_bob/a.py"], ["week_3_1_ann", "week_3_2_bob"]),
        (["class/ann/solution.py", "class/bob/", "roster.txt"], ["ann", "bob"]),
        (["all/week/ann_1_2_a.py"], ["ann"]),
        (["hw/mine.py", "hw/README.md"], ["hw"]),
        (["solution.py", "helper.py"], ["in"]),
    ],
)
def test_find_submissions_infers_student_names(tmp_path, names, students):
    (tmp_path / "in.zip").write_bytes(create_zip(dict.fromkeys(names, b"")))
    assert [submission.student for submission in find_submissions(tmp_path / "in.zip")] == students


def test_adjustment_needs_a_score_and_excused_cell_is_preserved(grade, tmp_path):
    grade.output_directory.mkdir()
    (grade.output_directory / "adjustments.csv").write_text(
        "id,points,reason\n1,-2,late\n2,-99,very late\n"
    )
    (gradebook := tmp_path / "gradebook.csv").write_text(
        "Student,ID,HW (1)\nPoints Possible,,10\nA,1,\nB,2,\nC,3,EX\n"
    )
    files = {
        "a_1_1_x.py": PLAIN_SOLUTION,
        "a_1_2_y.py": PLAIN_SOLUTION + "#",
        "b_2_3_x.py": PLAIN_SOLUTION,
        "c_3_4_x.py": PLAIN_SOLUTION,
    }
    grade(files, *TWO_EXERCISES, "--gradebook", gradebook)
    assert [row["HW (1)"] for row in read_csv_rows(grade.output_directory / "gradebook.csv")] == [
        "10",
        "",
        "0.00",
        "EX",
    ]
    assert "A (1): the adjustment is pending" in grade.output


def test_rerun_with_changed_settings_is_rejected(grade, tmp_path):
    (gradebook := tmp_path / "gradebook.csv").write_text(
        "Student,ID,HW (1)\nPoints Possible,,10\nA,1,\nB,2,\n"
    )
    files = {"a_1_1_x.py": PLAIN_SOLUTION, "b_2_2_x.py": PLAIN_SOLUTION}
    same_options = [*TWO_EXERCISES, "--gradebook", gradebook, "--seed", 7]
    grade(files, *same_options)
    before = (grade.output_directory / "grades.csv").read_bytes()
    for submitted, options, expected_message in [
        ({"a_1_1_x.py": PLAIN_SOLUTION}, same_options, "students who are not in this one"),
        (files, same_options[:-2], "--seed 7"),
        (files, [*TWO_EXERCISES, "--seed", 7], "a --gradebook"),
        (files, [*same_options, "--exercise", "reduce"], "--exercise plurality keep_best"),
        ({"c_3_3_x.py": PLAIN_SOLUTION}, same_options, "no submission's id"),
    ]:
        grade(submitted, *options, status=2)
        assert (
            expected_message in grade.output
            and (grade.output_directory / "grades.csv").read_bytes() == before
        )
    grade(files, *TWO_EXERCISES, status=2)
    assert "holds a run with --seed 7 and a --gradebook; use the same" in grade.output
    (grade.output_directory / "gradebook.csv").write_text("edited")
    assert len(grade(files | {"c_3_3_x.py": PLAIN_SOLUTION}, *same_options)) == 3
    assert [path.read_text() for path in grade.output_directory.glob("*-edited-*")] == ["edited"]


def test_rerun_ignores_stray_file_and_removes_stale_feedback_page(grade, tmp_path):
    grade({"lee_1_1_x.py": PLAIN_SOLUTION, "notes.txt": ""})
    (gradebook := tmp_path / "gradebook.csv").write_text(
        "Student,ID,HW (1)\nPoints Possible,,10\nAnn Lee,1,\n"
    )
    grade({"lee_1_1_x.py": PLAIN_SOLUTION}, *TWO_EXERCISES, "--gradebook", gradebook)
    assert [page.name for page in grade.output_directory.glob("feedback/*-1.html")] == [
        "Ann-Lee-1.html"
    ]


def test_notices_report_replaced_grades_and_failed_submissions(grade, tmp_path):
    (gradebook := tmp_path / "gradebook.csv").write_text(
        "Identifier,Full name,Status,Maximum Grade,Grade\n"
        "Participant 1,Ann A,Submitted for grading - 2 days late,10,4\n"
        "Participant 2,Bo,Submitted for grading,10,0.00\nParticipant 3,Cy,,10,\n"
    )
    files = {
        "Ann A_1_assignsubmission_file/a.ipynb": make_notebook(
            "import no_such, cmath", f"if cmath:\n{indent(PLAIN_SOLUTION, ' ')}"
        ),
        "Bo_2_assignsubmission_file/a.ipynb": make_notebook(
            "import no_such as x", "def plurality(a): return x.mode(a)"
        ),
        "Cy_3_assignsubmission_file/a.zip": create_zip(
            {"b.zip": create_zip({"solution.py": PLAIN_SOLUTION.encode()})}
        ),
    }
    rows = grade(files, *TWO_EXERCISES, "--gradebook", gradebook)
    actual = [(row["student"], row["late"], row["score"]) for row in rows.values()]
    assert actual == [("Ann A", "true", "10"), ("Bo", "false", "0"), ("Cy", "false", "")]
    assert (
        grade.output.count("the gradebook had") == 1 and "had 4, and now has 10.00" in grade.output
    )
    assert "Bo (2): no check passed" in grade.output and "nested zip" in grade.output
    assert "cell 1, line 1 raised ModuleNotFoundError" in grade.read_feedback("Bo")


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("def first_letters(names):", "def first_letters(names)", "SyntaxError"),
        ("(1, 2, 3)", "(4,)", "mine.py, line 14: ValueError"),
        (
            "exercise.compare(student, ",
            "raise exercise.wrong([], 'more', ",
            "the reference solution fails",
        ),
    ],
)
def test_invalid_private_exercise_stops_the_batch(
    grade, tmp_path, doc_code, original, replacement, expected_message
):
    (directory := tmp_path / "private").mkdir()
    (directory / "mine.py").write_text(
        doc_code("graders.md", "Exercise(").replace(original, replacement)
    )
    grade({"a.py": PLAIN_SOLUTION}, "--exercises", directory, status=2)
    assert expected_message in grade.output
