"""Group and anonymous downloads, gradebook parsing, and the Gradescope autograder."""

import json

import pytest
from grading import (
    PLAIN_SOLUTION,
    TWO_EXERCISES,
    read_csv_rows,
)

from cot.grading.lms.autograder import compute_results
from cot.grading.lms.gradebook import read_gradebook
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.submissions import find_submissions

HALF_SOLUTION = PLAIN_SOLUTION + "del keep_best"
CANVAS_GRADEBOOK = """Student,ID,Section,HW (9)
Points Possible,,,20.00
"Okoro, Ife",101,A,
"Varga, Zita",102,A,
"Lund, Per",103,B,
"""
MOODLE_GRADEBOOK = """Identifier,Full name,Group,Grade,Maximum Grade
Participant 11,Ife Okoro,Herons,,100.00
Participant 12,Zita Varga,Herons,,100.00
Participant 13,Per Lund,Storks 2,,100.00
"""


@pytest.fixture
def fill_gradebook(grade, tmp_path):
    """Grade with a gradebook, and return its grade column, or the error message."""

    def run_grade(files, gradebook, status=0):
        path = tmp_path / "gradebook.csv"
        path.write_bytes(gradebook.encode() if isinstance(gradebook, str) else gradebook)
        grade(files, *TWO_EXERCISES, "--gradebook", path, status=status)
        if status:
            assert not (grade.output_directory / "gradebook.csv").exists()
            return grade.output
        rows = read_csv_rows(grade.output_directory / "gradebook.csv")
        return [row.get("Grade", row.get("HW (9)")) for row in rows if row.get("ID") != ""]

    return run_grade


def test_anonymous_download_is_graded_only_without_gradebook(grade, fill_gradebook):
    files = {
        "anon_Qx7Lp_1_solution.py": "from tally import *",
        "anon_Qx7Lp_2_tally.py": PLAIN_SOLUTION,
        "LATE_anon_m3TzR_3_solution.py": HALF_SOLUTION,
    }
    assert "an anonymous download has none" in fill_gradebook(files, CANVAS_GRADEBOOK, status=2)
    actual = {id: (row["late"], row["score"]) for id, row in grade(files).items()}
    assert actual == {"anon_Qx7Lp": ("false", "10"), "anon_m3TzR": ("true", "5")}


def test_possible_teammate_gets_no_score(grade, fill_gradebook):
    files = {
        "team_1_101_7_solution.py": PLAIN_SOLUTION,
        "team_2_LATE_103_8_solution.py": HALF_SOLUTION,
    }
    assert fill_gradebook(files, CANVAS_GRADEBOOK) == ["20.00", "", "10.00"]
    assert "Varga, Zita (102): missing: no submission; they may be a teammate" in grade.output
    assert [row["score"] for row in read_csv_rows(grade.output_directory / "grades.csv")] == [
        "10",
        "5",
        "",
    ]


def test_group_column_assigns_score_to_all_members(fill_gradebook):
    files = {"herons_101_7_solution.py": PLAIN_SOLUTION, "storks_103_8_solution.py": HALF_SOLUTION}
    assert fill_gradebook(files, CANVAS_GRADEBOOK.replace("Section", "Group")) == [
        "20.00",
        "20.00",
        "10.00",
    ]


@pytest.mark.parametrize("ids", [(5, 6), (13, 12)], ids=["own ids", "students' ids"])
def test_moodle_groups_are_matched_by_name(fill_gradebook, ids):
    files = {
        f"Herons_{ids[0]}_assignsubmission_file/solution.py": PLAIN_SOLUTION,
        f"Storks 2_{ids[1]}_assignsubmission_file/solution.py": HALF_SOLUTION,
    }
    assert fill_gradebook(files, MOODLE_GRADEBOOK) == ["100.00", "100.00", "50.00"]


@pytest.mark.parametrize("group", ["Herons", "Team Lund", "Per and Bo", "Lun"])
def test_group_id_is_not_matched_to_student_id(fill_gradebook, group):
    files = {f"{group}_13_assignsubmission_file/solution.py": PLAIN_SOLUTION}
    assert "its column Group" in fill_gradebook(
        files, MOODLE_GRADEBOOK.replace("Group", "Note"), status=2
    )


def test_group_names_differing_in_punctuation_are_distinct(fill_gradebook):
    files = {
        "1.1_5_assignsubmission_file/a.py": PLAIN_SOLUTION,
        "11_6_assignsubmission_file/a.py": HALF_SOLUTION,
    }
    gradebook = MOODLE_GRADEBOOK.replace("Herons", "1.1").replace("Storks 2", "11")
    assert fill_gradebook(files, gradebook) == ["100.00", "100.00", "50.00"]


def test_file_name_with_ambiguous_id_is_rejected(fill_gradebook):
    assert "the id 101 or 103" in fill_gradebook(
        {"team_101_103_7_solution.py": PLAIN_SOLUTION}, CANVAS_GRADEBOOK, status=2
    )


def test_dash_in_group_column_means_no_group(fill_gradebook):
    gradebook = CANVAS_GRADEBOOK.replace("Section", "Group").replace(",A,", ",-,")
    assert fill_gradebook({"herons_101_7_solution.py": PLAIN_SOLUTION}, gradebook) == [
        "20.00",
        "",
        "",
    ]


def test_name_matching_ignores_accents(grade, fill_gradebook):
    fill_gradebook(
        {"okoroife_101_7_solution.py": PLAIN_SOLUTION}, CANVAS_GRADEBOOK.replace("Ife", "Ifé")
    )
    assert "teammate" not in grade.output


@pytest.mark.parametrize(
    ("gradebook", "expected"),
    [
        (CANVAS_GRADEBOOK.replace(",A,", ',"1,5",'), "20.00"),
        (CANVAS_GRADEBOOK.replace("20.00", '"20,00"'), "20,00"),
        (CANVAS_GRADEBOOK.replace("20.00", '"1,000.00"'), "1000.00"),
        ("LastName,FirstName,ID,HW (9)\nPoints Possible,,,20\nOkoro,Ife,101,\n", "20.00"),
    ],
)
def test_canvas_grade_uses_decimal_separator_of_points_possible(
    fill_gradebook, gradebook, expected
):
    assert fill_gradebook({"okoroife_101_7_solution.py": PLAIN_SOLUTION}, gradebook)[0] == expected


def test_moodle_grade_always_uses_decimal_point(grade, tmp_path):
    gradebook = (
        "Identifier;Full name;Grade;Maximum Grade\nParticipant 1;Al;;7\nParticipant 2;Bo;3,5;7\n"
    )
    (path := tmp_path / "gradebook.csv").write_text(gradebook)
    grade({"Al_1_assignsubmission_file/a.py": HALF_SOLUTION}, *TWO_EXERCISES, "--gradebook", path)
    assert "Al;3.50;7" in (grade.output_directory / "gradebook.csv").read_text()
    assert "Bo (2): the grade 3,5 is unchanged" in grade.output


@pytest.mark.parametrize(
    ("gradebook", "expected_message"),
    [
        (CANVAS_GRADEBOOK.replace("20.00", "0.00"), "Points Possible is 0.00"),
        (CANVAS_GRADEBOOK.replace("Points Possible,,,20.00\n", ""), "Points Possible is missing"),
        (CANVAS_GRADEBOOK.replace("20.00", "1.000"), "thousands or decimals"),
        (CANVAS_GRADEBOOK.replace("20.00", '"1,000"'), "thousands or decimals"),
        (CANVAS_GRADEBOOK.replace("102", "1.02E+02"), "is not an integer"),
        (MOODLE_GRADEBOOK.replace("Maximum Grade", "Scale"), "a scale of words"),
        (MOODLE_GRADEBOOK.replace("Maximum Grade", "Note"), "Maximum Grade is missing"),
    ],
)
def test_invalid_gradebook_is_rejected(fill_gradebook, gradebook, expected_message):
    assert expected_message in fill_gradebook(
        {"okoroife_101_7_solution.py": PLAIN_SOLUTION}, gradebook, status=2
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_gradebook_names_are_decoded_in_each_excel_encoding(tmp_path, encoding):
    name = "Muñoz Sørensen, François"
    path = tmp_path / "gradebook.csv"
    path.write_text(CANVAS_GRADEBOOK.replace("Okoro, Ife", name), encoding=encoding)
    assert read_gradebook(path, column=None).roster["101"] == name


@pytest.mark.parametrize("cell", ["12,000", "'12.000", "12 000", "12000.0", "Participant 12000"])
def test_gradebook_id_is_read_in_spreadsheet_formats(tmp_path, cell):
    path = tmp_path / "gradebook.csv"
    path.write_text(CANVAS_GRADEBOOK.replace("101", f'"{cell}"'))
    assert list(read_gradebook(path, column=None).students) == ["12000", "102", "103"]


def run_autograder(tmp_path, seed, visibility):
    """Return all results and the visible tests, for a solution whose errors echo its input."""
    (path := tmp_path / "solution.py").write_text("def plurality(a): raise ValueError(a)")
    settings = {"seed": seed, "exercises": ["plurality"], "visibility": visibility}
    results = compute_results(find_submissions(path)[0], settings, None, Sandbox("none"))
    return results, [test for test in results["tests"] if test["visibility"] == "visible"]


def test_gradescope_hides_results_of_private_seed(tmp_path):
    first, first_visible = run_autograder(tmp_path, 4711, "after_published")
    second, second_visible = run_autograder(tmp_path, 4712, "after_published")
    _, public = run_autograder(tmp_path, 0, "after_published")
    assert json.dumps(first) != json.dumps(second)
    assert (first["output"], first_visible) == (second["output"], second_visible)
    assert [test["output"] for test in first_visible] == [test["output"] for test in public]
    assert sum(test["max_score"] for test in first_visible) == 0
    assert sum(test["max_score"] for test in first["tests"]) == 5


def test_gradescope_visibility_visible_shows_all_tests(tmp_path):
    results, visible = run_autograder(tmp_path, 4711, "visible")
    assert visible == results["tests"] and sum(test["max_score"] for test in visible) == 5
