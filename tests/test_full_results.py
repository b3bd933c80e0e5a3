"""Slides, the report and the deck check quote the ledger for a claim whose sample agrees."""

import json

import pytest
from courses import TemporaryCourse

SOURCE = '''
import os
from pathlib import Path
from cot.harness import claim, control, limit

def toss(count):
    with Path("counts.txt").open("a") as file:
        print(count, file=file)
    return [i < count * float(os.environ.get("HEADS", 0.9025)) for i in range(count)]

@claim("heads", evidence="exact", scope="A coin.", sample="20 tosses")
def test_heads(figures, sample):
    """The coin mostly shows heads."""
    heads = figures.rate("heads", toss(sample.pick(1000, 20)))
    if not sample.is_small:
        figures.plot("tosses", "heads", {"coin": {1000: heads}})
        figures.show("the full run", "H H T")
    assert sample.above(heads, 0.6)

@control("heads")
def test_fair(figures):
    """A fair coin does not."""
    assert figures.chance("fair", 0.5) < 0.6

@limit("heads", long=True)
def test_worn(figures):
    """A worn coin does less often."""
    assert figures.chance("worn", 0.7) > 0.6

@claim("sides", evidence="pretrained", scope="Any coin.")
def test_sides(figures):
    """A coin has two sides."""
    figures.show("a download", "published text")
    assert figures.chance("side", 0.5)
'''
CHAPTER = """\
# Coins
## Result
It gets {{figure heads heads}}, and {{figure heads limit.worn}} when worn.
## Plot
{{plot heads}}
## Transcript
{{transcript heads}}
## Sides
{{figure sides side}}
"""


@pytest.fixture
def course(pytester):
    course = TemporaryCourse(pytester, SOURCE)
    (course.directory / "lecture").mkdir()
    (course.directory / "lecture/coins.md").write_text(CHAPTER)
    (course.path / "talk.md").write_text("## Coins\n<!-- claim: heads -->\n\n90.3% and 70%\n")
    course.accept("--evidence=all")
    (course.path / "counts.txt").unlink()
    return course


def write_slides(course, cot, *options):
    status, output = cot("slides", "--out", "deck", *options)
    return status, output, (course.path / "deck/slides.md").read_text()


def read_counts(course):
    return (course.path / "counts.txt").read_text().split()


def test_default_deck_equals_full_evidence_deck(course, cot):
    status, output, slides = write_slides(course, cot)
    assert status == 0 and "left out" not in output and "were not run: sides." in output
    assert read_counts(course) == ["20"]
    assert "It gets 90.3%, and 70.0% when worn." in slides and "the full run" in slides
    assert "A sample was checked against it" in slides and "did not measure or check" in slides
    image = (course.path / "deck/pictures/heads.png").read_bytes()

    *_, full_slides = write_slides(course, cot, "--evidence=all")
    assert (course.path / "deck/pictures/heads.png").read_bytes() == image
    pairs = zip(slides.splitlines(), full_slides.splitlines(), strict=True)
    assert all(line == full or line.startswith("The tested sentence") for line, full in pairs)


def test_report_has_full_figures_and_provenance(course, cot):
    assert cot("report", "--out", "report")[0] == 0
    numbers = json.loads((course.path / "report/numbers.json").read_text())
    assert numbers["lecture"] and numbers["left_out"] == []
    assert numbers["claims"]["heads"]["heads"]["n"] == 1000
    assert numbers["from_ledger"].keys() == {"heads", "sides"}
    assert "A sample was checked against it" in (course.path / "report/index.html").read_text()


def test_ledger_excludes_downloaded_transcripts(course, cot):
    assert "published text" not in course.ledger_file.read_text()
    (course.directory / "lecture/coins.md").write_text("# A\n## B\n{{transcript sides}}")
    assert "The transcript needs a download" in write_slides(course, cot)[2]


def test_deck_check_measures_in_full_only_if_sample_drifts(course, cot, monkeypatch):
    assert cot("check", "talk.md")[0] == 0 and read_counts(course) == ["20"]
    monkeypatch.setenv("HEADS", "0.8")
    status, output = cot("check", "talk.md")
    assert status == 1 and "MISMATCH: 90.3%" in output
    assert read_counts(course) == ["20", "20", "1000"]


def test_deck_check_fails_on_deferred_claim(course, cot):
    (course.path / "talk.md").write_text("## Coins\n<!-- claim: sides -->\n\n50%\n")
    course.run_pytest()
    assert cot("check", "talk.md", "--from", course.run_file)[0] == 1
    assert cot("check", "talk.md")[0] == 0


@pytest.mark.parametrize(("fraction", "expected_status"), [("0.8", 0), ("0.1", 1)])
def test_drifted_or_failed_sample_is_not_quoted(
    course, cot, monkeypatch, fraction, expected_status
):
    monkeypatch.setenv("HEADS", fraction)
    status, output, slides = write_slides(course, cot)
    assert status == expected_status and "3 slides are left out" in output
    assert "It gets" not in slides and "Draft" in slides


def test_accepting_a_changed_sample_outdates_the_full_figures(course, cot, monkeypatch):
    course.accept()
    assert "It gets 90.3%" in write_slides(course, cot)[2]
    monkeypatch.setenv("HEADS", "0.8")
    assert "predate an accepted change" in course.accept()
    assert "90.3%" not in course.run_pytest()[1] + write_slides(course, cot)[2]
    course.accept("--evidence=all", "-n1")
    assert "It gets 80.0%" in write_slides(course, cot)[2]
    assert course.run_pytest("--strict-drift")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "title"), [("less often", "more often", "Result"), ("two sides", "six", "Sides")]
)
def test_ledger_is_not_quoted_for_a_changed_sentence(course, cot, old, new, title):
    course.edit_source(old, new)
    (course.directory / "lecture/other.md").write_text("# Other\n## Text\nNo claim.")
    assert f"## {title}" not in write_slides(course, cot)[2]


@pytest.mark.parametrize("option", ["--seed=1", "--retrain", "--evidence=quotable"])
def test_ledger_is_not_quoted_with_seed_retrain_or_quotable(course, cot, option):
    cot("report", "--out", "report", option)
    numbers = json.loads((course.path / "report/numbers.json").read_text())
    assert numbers["claims"] == {"heads": {}, "sides": {}}


def test_saved_run_that_equals_outdated_figures_is_stale(course, cot, monkeypatch):
    saved = course.run_file.copy(course.path / "saved.json")
    course.run_pytest("--evidence=all", "--claims-json", saved)
    assert cot("check", "talk.md", "--from", saved)[0] == 0
    monkeypatch.setenv("HEADS", "0.8")
    course.accept()
    status, output = cot("check", "talk.md", "--from", saved)
    assert status == 1 and "predate an accepted change" in output


def test_sample_confirms_only_figures_that_were_accepted_with_it(course, monkeypatch):
    monkeypatch.setenv("HEADS", "0.8")
    course.accept("--evidence=all", "-k", "not sample")
    monkeypatch.delenv("HEADS")
    status, output = course.run_pytest("--strict-drift")
    assert status == 1 and "80.0%" not in output


def test_ledger_is_not_quoted_once_the_full_test_has_changed(course):
    course.edit_source(
        "assert sample.above(heads, 0.6)", "assert sample.above(heads, 0.60)  # a comment"
    )
    assert "90.3%" in course.run_pytest()[1]
    course.edit_source("pick(1000, 20)", "pick(7, 20)")
    assert "90.3%" not in course.run_pytest()[1]


def test_ledger_is_not_quoted_once_a_checkpoint_is_replaced(course):
    course.edit_source("(figures, sample):", "(figures, sample, trained):")
    course.edit_source("        figures.plot", '        trained("two-hop")\n        figures.plot')
    course.accept("--evidence=all")
    assert "90.3%" in course.run_pytest()[1]
    (course.path / "checkpoints").mkdir()
    (course.path / "checkpoints/two-hop.safetensors").write_text("other weights")
    assert "90.3%" not in course.run_pytest()[1]


def test_ledger_is_not_quoted_for_sample_on_retrained_weights(course):
    course.edit_source("(figures, sample):", "(figures, sample, trained):")
    recipe = 'recipe_named("two-hop").with_changes(name="mine", width=8, steps=2)'
    course.edit_source("    if not sample", f"    trained({recipe})\n    if not sample")
    course.edit_source("import os", "import os\nfrom cot.places import recipe_named")
    course.accept("--evidence=all")
    assert "90.3%" not in course.run_pytest()[1]


def test_slide_of_long_claim_without_sample_is_omitted(course, cot):
    course.edit_source('evidence="pretrained"', 'evidence="exact", long=True')
    _, output, slides = write_slides(course, cot)
    assert "1 slides are left out" in output and "## Sides" not in slides
