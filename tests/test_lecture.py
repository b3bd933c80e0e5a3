"""The built-in lecture's source is complete, hard-codes no figure, and has correct examples."""

import re
import shlex
from itertools import groupby

import pytest

from cot.documents.diagrams import parse_diagram
from cot.harness import ledger
from cot.places import CLAIMS, LECTURE, ROOT, recipe_named
from cot.slides.build.source_parser import REFERENCE, read_lecture
from cot.slides.check.mentions import find_mentions

SOURCE = read_lecture(LECTURE.lecture)
LEDGER = ledger.read_ledger(CLAIMS / "ledger.json")
TASK = recipe_named("two-hop", LECTURE).task
TEXTS = [path.read_text() for path in sorted(LECTURE.lecture.iterdir())]
REQUIRED_SECTIONS = {"Question", "Set-up", "Predict", "Result", "Why", "Limit", "Real models"}


def test_plan_has_three_75_minute_lectures_and_covers_all_claims():
    lectures = groupby(SOURCE.chapters, key=lambda chapter: chapter.lecture)
    assert [sum(chapter.minutes for chapter in group) for _, group in lectures] == [75, 75, 75]
    files = sorted(path.stem for path in CLAIMS.glob("test_*.py"))
    assert sorted(f"test_{chapter.name}" for chapter in SOURCE.chapters) == files
    assert set(SOURCE.list_claim_ids()) == set(LEDGER)


@pytest.mark.parametrize("chapter", SOURCE.chapters, ids=lambda chapter: chapter.name)
def test_chapter_has_required_sections(chapter):
    assert {slide.title.partition(":")[0] for slide in chapter.slides} >= REQUIRED_SECTIONS
    setup_slides = [slide for slide in chapter.slides if slide.title.startswith("Set-up")]
    assert "```diagram" in setup_slides[0].body
    assert all(slide.notes for slide in chapter.slides if "{{plot" in slide.body)


def test_source_has_no_hard_coded_percentages_or_points():
    assert [mention.text for text in TEXTS for mention in find_mentions(text)] == []


def test_referenced_figures_exist_in_ledger():
    for kind, id, name in REFERENCE.findall("".join(TEXTS)):
        assert kind != "figure" or name.strip() in LEDGER[id].figures


@pytest.mark.parametrize("id", LEDGER)
def test_every_figure_has_a_description_and_every_plot_a_caption(id):
    figures = LEDGER[id].figures
    assert SOURCE.labels.descriptions[id].keys() == figures.keys()
    plot_count = sum(len(test.plots) for test in LEDGER[id].tests.values())
    assert len(SOURCE.labels.plots[id]) == max(1, plot_count)
    for plot in SOURCE.labels.plots[id]:
        assert plot.caption and {*plot.bars, plot.line} - {""} <= figures.keys()
    assert ("chance" in figures) == any(plot.line == "chance" for plot in SOURCE.labels.plots[id])


def test_the_ledger_has_current_full_results_for_every_claim():
    for id, entry in LEDGER.items():
        assert "claim" in entry.tests and not entry.outdated and not entry.plot_excerpts, id


def test_facts_in_lecture_and_docs_match_two_hop_task():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cot/**/*.py")]
    text = "".join([*TEXTS, *(path.read_text() for path in pages)])
    relation = "|".join({relation for _, relation in TASK.facts})
    facts = re.findall(rf"\b([A-Z]\w+)((?: (?:{relation}))+) = ([A-Za-z]+)\b(?! <end>)", text)
    for source in re.findall(r"```diagram\n(.*?)```", text, re.DOTALL):
        for diagram in source.strip().split("\n\n"):
            for subject, label, target in parse_diagram(diagram).edges:
                if re.fullmatch(relation, label):
                    facts.append((subject.strip("*"), label, target.strip("*")))
    assert len(facts) > 15
    assert [fact for fact in facts if TASK.truth(f"{fact[0]} {fact[1]}") != fact[2]] == []


TEN_SWAPS = "4 1-5 1-2 1-4 3-5 2-3 1-5 3-5 2-3 4-5 4-5"
# For each `cot ask` command in the speaker notes, the verdict on each line of its output.
EXPECTED_VERDICTS = {
    "Ada birthplace mascot": "wrong right",
    "Ada birthplace mascot --prefill Oslo --prefill Lima": "wrong right wrong wrong",
    "Hamburg leader home": "wrong wrong",
    "Amara birthplace statue --method direct --vote 301 --temperature 2": "right right",
    "Malik workplace mascot --method direct --vote 301 --temperature 2": "wrong wrong",
    "3 +4 '*2' -5 +2 --method standard --method few-shot": "wrong right",
    "prices fig=3 oat=5 yam=2": "wrong wrong right",
    f"cups {TEN_SWAPS}": "right",
    f"cups {TEN_SWAPS} --recipe cups-skipping --vote 40": "wrong right",
    "1 3 5 9 --recipe game-of-24-new-states": "",
    "--list": "",
}


@pytest.mark.parametrize("question", re.findall(r"`cot ask ([^`]+)`", "".join(TEXTS)))
def test_ask_commands_in_notes_give_expected_verdicts(cot, question):
    status, output = cot("ask", *shlex.split(question))
    verdicts = re.findall(r" (right|wrong)   ", output)
    assert status == 0 and verdicts == EXPECTED_VERDICTS[question].split()
