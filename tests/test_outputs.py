"""No command overwrites a file that the user created, or an output that they edited."""

import pytest
from courses import TemporaryCourse
from matplotlib.figure import Figure

from cot.storage.outputs import OutputDirectory

SOURCE = '''
from cot.harness import claim

@claim("heads", evidence="exact", scope="A coin.")
def test_heads(figures):
    """The coin has a head."""
    assert figures.chance("heads", 0.5)
'''
EVAL = "eval --model two-hop --data two-hop --method direct --limit 2 --out out"
OUTPUTS = {
    "report --from run.json --out out": "index.html numbers.tex numbers.json plots/heads.png",
    "slides --from run.json --out out": "slides.md pictures/heads.png",
    "notebooks --out out": "lecture_1.ipynb",
    "handout out": "solution.py",
    "gradescope --out out/autograder.zip": "autograder.zip",
    "score --data a.jsonl --predictions a.jsonl --page out/page.html": "page.html",
    EVAL: "summary.json direct.jsonl replies.html accuracy.svg configuration.json",
}


@pytest.fixture
def course(pytester):
    course = TemporaryCourse(pytester, SOURCE)
    course.accept()
    (course.path / "a.jsonl").write_text('{"question": "1 + 1?", "answer": 2, "completion": "2"}')
    return course


@pytest.mark.parametrize("command", OUTPUTS, ids=lambda command: command.split()[0])
def test_user_file_is_never_overwritten(course, cot, command):
    paths = [course.path / "out" / name for name in OUTPUTS[command].split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"user": 1}')
        status, output = cot(*command.split())
        assert status == 2 and f"{path.name} has changes that would be lost" in output
        assert path.read_text() == '{"user": 1}'
        path.unlink()

    assert cot(*command.split())[0] == cot(*command.split())[0] == 0
    edited = paths[0].read_bytes() + b"\n"
    paths[0].write_bytes(edited)
    status, output = cot(*command.split())
    assert status == 2 and "has changes that would be lost" in output
    assert paths[0].read_bytes() == edited


def test_user_matplotlib_plot_is_not_treated_as_output(course, cot):
    path = course.path / "out/plots/heads.png"
    path.parent.mkdir(parents=True)
    Figure().savefig(path)
    assert cot("report", "--from", "run.json", "--out", "out")[0] == 2


def test_interrupted_write_keeps_previous_file_replaceable(tmp_path):
    def write_partial_file():
        with OutputDirectory(tmp_path).open_file("a.txt") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    OutputDirectory(tmp_path).write_file("a.txt", "first")
    with pytest.raises(KeyboardInterrupt):
        write_partial_file()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".cot", "a.txt"]
    assert (tmp_path / "a.txt").read_text() == "first"
    assert OutputDirectory(tmp_path).write_file("a.txt", "second").read_text() == "second"


def test_only_unedited_outputs_are_removed(tmp_path):
    outputs = OutputDirectory(tmp_path)
    outputs.write_file("unedited.txt", "a")
    outputs.write_file("edited.txt", "a").write_text("b")
    for name in ("unedited.txt", "edited.txt"):
        outputs.remove_file(name)
    assert [path.name for path in tmp_path.glob("*.txt")] == ["edited.txt"]


def test_grading_renames_edited_page(grade):
    grade({"a.py": ""})
    (page,) = grade.output_directory.glob("feedback/*.html")
    page.write_text("my comments")
    (grade.output_directory / "summary.html").write_text("my summary")
    grade({"a.py": ""})
    contents = sorted(path.read_text() for path in grade.output_directory.rglob("*-edited-*"))
    assert contents == ["my comments", "my summary"]
    assert "summary.html had been edited" in grade.output
