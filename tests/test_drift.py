"""What counts as drift, with no model and on committed weights."""

from itertools import permutations
from xml.etree import ElementTree

import pytest
from courses import TemporaryCourse

from cot import stats
from cot.harness.accept import accept_claim
from cot.harness.drift import compare_with_ledger
from cot.harness.results import ClaimResult, Drift
from cot.places import LECTURE
from cot.stats import exact

SOURCE = '''
from cot.harness import claim, control, limit

@claim("heads", evidence="exact", scope="A coin.")
def test_heads(figures):
    """The coin mostly shows heads."""
    heads = figures.rate("heads", [i < 900 for i in range(1000)])
    figures.exact("tosses", 123_456_789)
    figures.plot("step", "loss", {"train": {step: 1 / step for step in range(1, 100)}})
    figures.bars("share", {"heads": heads, "tails": figures.rate("tails", [1, 0, 0])})
    assert heads.low > 0.6

@control("heads")
def test_fair():
    """A fair coin does not."""
    assert 1 / 2 < 0.6
'''


@pytest.fixture
def course(pytester):
    course = TemporaryCourse(pytester, SOURCE)
    course.accept()
    return course


def build_outcomes(hit_count, count):
    return [i < hit_count for i in range(count)]


def has_moved(old, new, **fields):
    def build_claim(figure):
        texts = dict.fromkeys(["id", "statement", "test", "scope", "chapter"], "a")
        defaults = {"evidence": "exact", "status": "holds", "source": "def test(): pass"}
        return ClaimResult(**texts, **(defaults | fields), figures={"a": figure})

    ledger = {"a": accept_claim(build_claim(old), None, LECTURE)}
    return compare_with_ledger(build_claim(new), ledger, seed=0).drift is Drift.MOVED


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("i < 900", "i < 901", "heads was 90.0%, now 90.1%"),
        ("i < 900 for i in range(1000)", "i < 909 for i in range(1010)", "on 1000, now on 1010"),
        ("123_456_789", "123_456_790", "tosses was 123,456,789, now 123,456,790"),
        ("1 / step", "1 / step + (step == 2) * 1e-6", "train at 2 was 0.5, now 0.500001"),
        ("{step: 1", "{2 * step: 1", "train has other points"),
        ('"train"', '"test"', "train has other points"),
        ('figures.plot("step", "loss", ', 'print("step", "loss", ', "train has other points"),
        ('{"heads": heads, "tails"', '{"tails": heads, "heads"', "bars has other points"),
        ('"loss"', '"accuracy"', "plot-1 had the axis labels ['step', 'loss']"),
        ("does not.", "does too.", "the sentence of its control was: A fair coin does not."),
        ('@control("heads")', "", "its control is no longer tested"),
    ],
)
def test_any_change_without_a_model_is_drift(course, old, new, change):
    course.edit_source(old, new)
    status, output = course.run_pytest("--strict-drift")
    assert status == 1 and "heads holds moved" in output and change in output


@pytest.mark.parametrize("options", [[], ["-q"], ["-n", "1"]])
def test_strict_drift_failure_appears_in_totals_and_junit(course, options):
    course.edit_source("i < 900", "i < 901")
    assert course.pytester.runpytest("claims", *options).parseoutcomes() == {"passed": 2}
    result = course.pytester.runpytest("claims", "--strict-drift", "--junitxml=a.xml", *options)
    assert result.ret == 1 and "1 failed, 2 passed" in result.outlines[-1]
    assert "ledger differs" in ElementTree.parse("a.xml").find(".//failure").text


def test_retrain_adds_no_tolerance_without_model(course):
    course.edit_source("i < 900", "i < 901")
    assert course.run_pytest("--strict-drift", "--retrain")[0] == 1


@pytest.mark.parametrize(
    ("count", "allowed_flips"), [(1, 0), (4, 0), (20, 0), (60, 1), (100, 2), (960, 2)]
)
def test_committed_weights_allow_few_flips(count, allowed_flips):
    def measure_gain(outcomes):
        return stats.gain(outcomes, build_outcomes(count - 1, count))

    for measure in (stats.rate, measure_gain):
        for hit_count in range(0, count + 1, 1 + count // 50):
            for flip_count in range(min(allowed_flips + 1, hit_count) + 1):
                figures = [
                    measure(build_outcomes(hits, count))
                    for hits in (hit_count, hit_count - flip_count)
                ]
                for old, new in permutations(figures):
                    assert has_moved(old, new, weights=["committed"]) == (
                        flip_count > allowed_flips
                    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (exact(165_120), exact(165_121), True),
        (exact(22.32), exact(22.4), True),
        (exact(22.32), exact(22.32001), False),
        (stats.mean([1, 3] * 100), stats.mean([3, 3] + [1, 3] * 99), False),
        (stats.mean([100, 101] * 100), stats.mean([100.5, 101.5] * 100), True),
        (stats.mean([1, 3] * 5), stats.mean([3, 3] + [1, 3] * 4), True),
    ],
)
def test_committed_weights_allow_only_rounding_in_other_figures(old, new, expected):
    assert has_moved(old, new, weights=["committed"]) == expected


def test_tolerance_depends_on_the_model():
    old, near, far = (stats.rate(build_outcomes(hits, 1000)) for hits in (900, 902, 920))
    assert has_moved(old, near, evidence="recorded")
    assert has_moved(exact(2**44), exact(2**44 + 1))
    assert not has_moved(old, near, evidence="pretrained")
    assert has_moved(old, far, evidence="pretrained")
    assert not has_moved(old, far, weights=["retrained"])


def test_weights_from_a_shared_fixture_count_for_each_test(pytester):
    fixture = """
import pytest
@pytest.fixture(scope="module")
def model(trained):
    return trained("two-hop")
"""
    source = SOURCE.replace("(figures)", "(figures, model)").replace("fair()", "fair(model)")
    course = TemporaryCourse(pytester, source + fixture)
    course.run_pytest()
    claim = course.read_claims()["heads"]
    assert claim["weights"] == claim["checks"][0]["weights"] == ["committed"]


@pytest.mark.parametrize("decorator", ['@claim("mine", evidence="exact", scope="")', ""])
def test_fixtures_use_the_course_of_the_test_file(pytester, monkeypatch, decorator):
    source = f"""
from cot.harness import claim
{decorator}
def test_mine(store, untrained):
    "The course's own recipe is found."
    assert untrained("mine").recipe.steps == 2
    assert str(store.course.claims) == {str(pytester.path / "claims")!r}
"""
    course = TemporaryCourse(pytester, source)
    (course.directory / "recipes.py").write_text(
        "from cot.places import recipe_named\n"
        "RECIPES = [recipe_named('two-hop').with_changes(name='mine', steps=2)]"
    )
    monkeypatch.chdir(pytester.mkdir("other"))
    pytester.runpytest(course.directory).assert_outcomes(passed=1)


def test_saved_run_is_compared_with_current_ledger(course, cot):
    (course.path / "talk.md").write_text("## Coins\n<!-- claim: heads -->\n\n90% heads\n")
    saved = course.run_file.copy(course.path / "saved.json")
    assert cot("check", "talk.md", "--from", saved)[0] == 0
    course.edit_source("i < 900", "i < 700")
    course.accept()

    status, output = cot("check", "talk.md", "--from", saved)
    assert status == 1 and "differs from today's ledger" in output
    cot("slides", "--from", saved, "--out", "deck")
    cot("report", "--from", saved, "--out", "report")
    assert "(draft)" in (course.path / "deck/slides.md").read_text()
    assert r"90.0\%\textsuperscript{draft}" in (course.path / "report/numbers.tex").read_text()
    # The run that --accept saved was "moved" then, and has the ledger's figures now.
    assert "not the lecture's" not in cot("report", "--from", course.run_file, "--out", "new")[1]
