"""Sampled claims, and the terminal summary of a run with many claims."""

import re

import pytest
from courses import TemporaryCourse

from cot.harness import ledger
from cot.harness.labels import read_labels
from cot.harness.terminal import PLACEHOLDER
from cot.places import CLAIMS, LECTURE

COINS = '''
"""Coins."""
import os
from cot.harness import claim

@claim("heads", evidence="exact", scope="A loaded coin.", sample="20 tosses")
def test_heads(figures, sample):
    """The coin shows heads over 80% of the time."""
    tosses = sample.pick(1000, 20)
    hits = tosses * float(os.environ.get("HEADS", 0.9))
    assert sample.above(figures.rate("heads", [i < hits for i in range(tosses)]), 0.8)
'''
DIE = '''
@claim("die-{0}", evidence="exact", scope="Any die.")
def test_die_{0}(figures):
    """A die has sides."""
    figures.chance("chance", 1 / {0})
    assert figures.exact("sides", len(range({0}))) > 1
'''
LABELS = '[heads]\nheadline = "{heads} heads in {heads.n} tosses"\n[die-2]\nheadline = "{no}"'


@pytest.fixture
def course(pytester):
    course = TemporaryCourse(pytester, COINS + "".join(map(DIE.format, range(2, 10))))
    (course.directory / "lecture").mkdir()
    (course.directory / "lecture/figures.toml").write_text(LABELS)
    return course


@pytest.fixture
def run_pytest(course):
    """Like `course.run_pytest`, but the output keeps its line breaks."""

    def run_pytest(*options):
        result = course.pytester.runpytest("claims", "--claims-json", "run.json", *options)
        return result.ret, re.sub(" +", " ", str(result.stdout))

    return run_pytest


def test_summary_has_one_line_per_claim(run_pytest):
    assert " heads holds*, new on a sample only;" in run_pytest("--accept")[1]
    assert "20 tosses" not in run_pytest("--strict-drift")[1]
    run_pytest("--accept", "--evidence", "all")
    status, output = run_pytest("--strict-drift")
    assert status == 0
    assert "\nCoins\n heads holds* 90.0% heads in 1,000 tosses\n die-2 holds sides: 2\n" in output
    assert "1 holds*, 8 holds." in output and "A die has sides." not in output
    assert "the ledger's full one, and the sample was checked against it" in output
    verbose_output = run_pytest("-v")[1]
    assert (
        "(900/1000;" in verbose_output
        and "A sample was checked against it: 20 tosses" in verbose_output
    )
    assert "A die has sides." in verbose_output and "heads holds* unchanged" in verbose_output


def test_summary_prints_figures_of_failed_claim(run_pytest, monkeypatch):
    monkeypatch.setenv("HEADS", "0.5")
    status, output = run_pytest()
    summary = output.partition("= claims =")[2]
    assert status == 1
    assert " heads fails on a sample only" in summary
    assert "heads: 50.0% (10/20; 29.9 to 70.1)" in summary


def test_sample_can_pass_where_full_run_fails(run_pytest, monkeypatch):
    monkeypatch.setenv("HEADS", "0.75")
    assert (run_pytest()[0], run_pytest("--evidence", "all")[0]) == (0, 1)


def test_ledger_stores_sample_and_full_figures_separately(course, run_pytest, monkeypatch):
    run_pytest("--accept")
    run_pytest("--accept", "--evidence", "all")
    run_pytest("--accept")
    entry = ledger.read_ledger(course.ledger_file)["heads"]
    assert (entry.figures["heads"].n, entry.sample.figures["heads"].n) == (1000, 20)
    assert (
        run_pytest("--strict-drift")[0] == run_pytest("--strict-drift", "--evidence", "all")[0] == 0
    )
    monkeypatch.setenv("HEADS", "0.7")
    assert run_pytest()[0] == 0 and run_pytest("--strict-drift")[0] == 1


def test_quotable_evidence_skips_sampled_claim(run_pytest):
    assert " heads not-run too long for the budget" in run_pytest("--evidence", "quotable")[1]


@pytest.mark.parametrize("plot", ['bars = "heads"', "caption = 3", 'colour = "red"'])
def test_invalid_labels_are_reported_below_the_results(course, run_pytest, plot):
    (course.directory / "lecture/figures.toml").write_text(f"[[heads.plots]]\n{plot}")
    status, output = run_pytest()
    assert status == 0 and " die-2 holds" in output
    assert "figures.toml" in output and f"heads {plot.split()[0]}: " in output


def test_lecture_headlines_reference_existing_figures():
    headlines = read_labels(LECTURE.lecture).headlines
    for id, entry in ledger.read_ledger(CLAIMS / "ledger.json").items():
        names = {name.removesuffix(".n") for name in PLACEHOLDER.findall(headlines[id])}
        assert names and names <= set(entry.figures), id
