"""`cot slides` and `cot report`, on a small test course and on the built-in lecture."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from pptx import Presentation

from cot.documents.diagrams import draw_diagrams, parse_diagram
from cot.errors import InputError

CLAIMS_SOURCE = r'''"""My chapter."""

from cot.harness import claim, control

MARKUP = "`` \\end{frame}\\input{secret} </pre><script>x</script> $a$ ::: {{< include x >}}"

@claim("joins", evidence="exact", scope="A <b>scope</b>.")
def test_joins(figures):
    """A scratchpad *joins* \\facts."""
    figures.show(MARKUP, MARKUP + "\n```\n:::\n## Title", highlight="secret")
    figures.chance("chance", 0.2)
    assert figures.rate("scratch", [True] * 9 + [False]).value > 0.5

@control("joins")
def test_control(figures):
    """Noise does not."""
    assert figures.rate("noise", [True] + [False] * 9).value < 0.5

@claim("waits", evidence="exact", scope="None.", long=True)
def test_long(figures):
    """It takes long."""
    assert figures.exact("count", 3)

@claim("untold", evidence="exact", scope="None.")
def test_untold(figures):
    """No slide names this."""
    assert figures.exact("count", 4)
'''
CHAPTER_SOURCE = """\
# Joining

## Result
It gets {{figure joins scratch}}, and noise {{ figure joins control.noise }}. {{sentence joins}}

::: notes
For everyone.

In the room: only for the speaker.
:::

## Picture
{{plot joins}}

## Words
{{transcript joins 1}}

<!--
## An old slide
-->

## Later
{{figure waits count}}
"""
FIGURES_TOML = """\
[joins]
scratch = "with a scratchpad"
control.noise = "with noise"
[[joins.plots]]
caption = "Look at the gap."
bars = ["scratch", "control.noise"]
line = "chance"
"""


@pytest.fixture(scope="module")
def measured_course(tmp_path_factory):
    directory = tmp_path_factory.mktemp("course") / "claims"
    (directory / "lecture").mkdir(parents=True)
    (directory / "test_mine.py").write_text(CLAIMS_SOURCE)
    (directory / "lecture/01_joining.md").write_text(CHAPTER_SOURCE)
    (directory / "lecture/figures.toml").write_text(FIGURES_TOML)
    for option in ("--accept", f"--claims-json={directory / 'run.json'}"):
        command = [sys.executable, "-m", "pytest", directory, option]
        subprocess.run(command, check=True, capture_output=True)
    return directory


@pytest.fixture
def course(measured_course, tmp_path):
    return shutil.copytree(measured_course, tmp_path / "claims")


@pytest.fixture
def build(cot, course, tmp_path):
    def run_command(*arguments, command="slides"):
        options = ["--claims", course, "--from", course / "run.json"]
        return cot(command, "--out", tmp_path / "out", *arguments, *options)

    return run_command


def test_references_are_resolved_and_slides_without_results_are_skipped(build, tmp_path):
    status, output = build()
    text = (tmp_path / "out/slides.md").read_text()
    assert status == 0 and "1 slides are left out" in output and "draft" not in text.lower()
    assert "It gets 90.0%, and noise 10.0%." in text and "only for the speaker" in text
    assert "![Look at the gap.](pictures/joins.png)" in text
    assert re.findall("^## (.*)", text, re.MULTILINE) == [
        *("Result", "Picture", "Words"),
        *("Untold", "Untold"),
    ]


def test_selected_chapter_runs_only_its_own_claims(cot, course, tmp_path):
    for name in ("1", "joining", "claims/test_01_joining.py"):
        assert cot("slides", "--out", tmp_path, name, "--claims", course, "--seed=0")[0] == 0
        assert "Untold" not in (tmp_path / "slides.md").read_text()
    status, output = cot("slides", "--out", tmp_path, "2", "--claims", course)
    assert status == 2 and "the chapters are: 01_joining" in output


def test_slides_mark_unverified_figure_as_draft(build, course, tmp_path):
    build()
    picture = (tmp_path / "out/pictures/joins.png").read_bytes()
    run = json.loads((course / "run.json").read_text())
    (course / "run.json").write_text(json.dumps(run | {"seed": 3}))
    build()
    text = (tmp_path / "out/slides.md").read_text()
    assert "90.0% (draft)" in text and "Not the lecture's numbers: it used seed 3" in text
    assert (tmp_path / "out/pictures/joins.png").read_bytes() != picture


def test_report_renders_chapters_and_labels(build, tmp_path):
    assert build(command="report")[0] == 0
    page = (tmp_path / "out/index.html").read_text()
    assert "It gets 90.0%, and noise 10.0%." in page and "For everyone." in page
    assert "only for the speaker" not in page and "<script>" not in page and "<b>" not in page
    assert "<figcaption>Look at the gap." in page and "with noise" in page
    assert re.search(r"<strong>20.0%</strong></td>\s*<td>exact</td>", page)
    plot = (tmp_path / "out/plots/joins.svg").read_text()
    assert all(label in plot for label in ("with a scratchpad", "with noise", "chance"))


@pytest.mark.parametrize(
    ("text", "expected_status", "expected_message"),
    [
        ("{{figure joins scrach}}", 1, "01_joining.md:25: joins has no figure 'scrach'"),
        ("{{figure jions scratch}}", 1, "there is no claim jions"),
        ("{{plot joins 2}}", 1, "joins has no plot 2"),
        ("See {{plot joins}}", 1, "on a line of its own"),
        ("{{sentence joins limit}}", 1, "joins has no limit"),
        ("{{joins}}", 2, "{{figure ID NAME}}"),
        ("```diagram\na --> b --> a\n```", 1, "has a cycle at"),
        ("# Another title", 2, "one # title"),
    ],
)
def test_source_error_is_reported(build, course, text, expected_status, expected_message):
    (course / "lecture/01_joining.md").write_text(f"{CHAPTER_SOURCE}\n## Wrong\n{text}\n")
    status, output = build()
    assert status == expected_status and expected_message in output


def test_edited_slides_are_not_overwritten(build, tmp_path):
    build()
    (tmp_path / "out/slides.pptx").write_text("hours of work")
    status, output = build()
    assert status == 2 and "slides.pptx has changes that would be lost" in output
    assert (tmp_path / "out/slides.pptx").read_text() == "hours of work"


def test_without_pandoc_only_markdown_remains_and_hint_is_printed(build, tmp_path, monkeypatch):
    build()
    monkeypatch.setenv("PATH", "")
    status, output = build()
    assert status == 0 and "install Pandoc" in output
    assert [path.name for path in tmp_path.glob("out/slides.*")] == ["slides.md"]


def test_diagram_allows_dashes_in_labels_and_rejects_cycles():
    assert parse_diagram("a --1-3--> b ---5--> c --> d").edges == [
        ("a", "1-3", "b"),
        ("b", "-5", "c"),
        ("c", "", "d"),
    ]
    with pytest.raises(InputError, match="a#2"):
        draw_diagrams("a --> a")


def compile_beamer(directory):
    """Compile the Beamer file, and return its log."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "slides.tex"]
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout


@pytest.mark.needs("pandoc", "pdflatex")
def test_transcripts_are_escaped_in_beamer_and_powerpoint(build, tmp_path):
    build()
    compile_beamer(tmp_path / "out")
    assert r"\input{secret}" not in (tmp_path / "out/slides.tex").read_text()
    slides = list(Presentation(tmp_path / "out/slides.pptx").slides)
    (slide,) = (slide for slide in slides if slide.shapes.title.text == "Words")
    text = " ".join(slide.placeholders[1].text.split())
    assert text.count(r"`` \end{frame}\input{secret} </pre>") == 2 and "## Title" in text


@pytest.mark.needs("pandoc", "pdflatex")
def test_first_chapters_compile_without_overflow_and_pass_deck_check(cot, tmp_path):
    saved_run = tmp_path / "run.json"
    options = ["-k", "test_01 or test_02_", "--claims-json", saved_run]
    command = [sys.executable, "-m", "cot", "check", *options]
    subprocess.run(command, check=True, capture_output=True)
    assert cot("slides", "--out", tmp_path, "1", "2", "--from", saved_run)[0] == 0
    assert "Overfull" not in compile_beamer(tmp_path)
    decks = [tmp_path / f"slides.{suffix}" for suffix in ("md", "tex", "pptx")]
    status, output = cot("check", *decks, "--from", saved_run)
    counts = re.findall(r": passed. Numbers: (\d+) right", output)
    assert status == 0 and len(counts) == 3 and len(set(counts)) == 1 and int(counts[0]) > 3
