"""The plugin, through real pytest runs on a small course that needs no model."""

import json
import re
from xml.etree import ElementTree

import pytest
from courses import TemporaryCourse
from distributed import LocalCluster

from cot.harness.options import SHORT_NAMES
from cot.places import CLAIMS
from cot.storage import downloads
from cot.storage.resumable import ResumableDirectory

SOURCE = '''
"""Coins."""
import os
import pytest
from cot.harness import Paper, claim, control

PAPER = Paper("Someone 2020", "90%", "differs")

@pytest.mark.card
@claim("heads", evidence="trained", scope="A <b>loaded</b> coin.", paper=PAPER)
def test_heads(figures, seed):
    """The coin mostly shows heads."""
    hits = int(os.environ.get("HEADS", 900)) - seed
    figures.show("a toss", "H <script>T</script>", highlight="H")
    assert figures.rate("heads", [i < hits for i in range(1000)]).low > 0.6

@control("heads")
def test_fair(figures):
    """A fair coin does not."""
    hits = int(os.environ.get("FAIR", 50))
    assert figures.rate("heads", [i < hits for i in range(100)]).low < 0.6

@claim("sides", evidence="exact", scope="Any coin.")
def test_sides(figures):
    """A coin has two sides."""
    figures.plot("coins", "sides", {"all": {1: 2, 2: 4}})
    assert figures.exact("sides", len({"H", "T"})) == 2
'''


class CoinCourse(TemporaryCourse):
    """A course with no recipes.py, which `cot` therefore does not select by default."""

    def __init__(self, pytester):
        super().__init__(pytester, SOURCE)
        (self.directory / "recipes.py").unlink()

    def run_claims(self, *options, path="claims"):
        """Return the exit status, the claims by id, and the output."""
        self.run_file.unlink(missing_ok=True)
        status, output = self.run_pytest(*options, path=path)
        return status, self.read_claims() if self.run_file.exists() else {}, output


@pytest.fixture
def course(pytester):
    return CoinCourse(pytester)


@pytest.fixture
def accepted_course(course):
    assert course.run_claims("--accept")[0] == 0
    return course


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_run_writes_table_json_and_junit(course, options):
    status, claims, output = course.run_claims("--junitxml=junit.xml", *options)
    heads = claims["heads"]
    assert status == 0
    assert (heads["status"], heads["drift"], heads["paper"]) == ("holds", "new", "differs")
    assert (heads["statement"], heads["evidence"]) == ("The coin mostly shows heads.", "trained")
    expected = {"value": 0.9, "n": 1000, "low": 0.8798, "high": 0.9171, "kind": "rate"}
    assert heads["figures"]["heads"] == pytest.approx(expected, abs=1e-4)
    assert "heads holds new trained differs* heads 90.0% (900/1000; 88.0 to 91.7)" in output
    assert "* The quotation was not checked" in output
    assert "25 s budget" in output
    properties = ElementTree.parse("junit.xml").findall(".//testcase[@name='test_heads']//property")
    assert {"name": "heads.value", "value": "0.9"} in [element.attrib for element in properties]


@pytest.mark.parametrize(
    "options",
    [["-k", "sides"], ["-k", "fair or sides"], ["--claim", "sides"], ["-k", "sides", "-n", "2"]],
)
def test_deselected_claim_is_not_run(course, options):
    _, claims, _ = course.run_claims(*options)
    verdicts = [(claim["status"], claim["drift"]) for claim in claims.values()]
    assert verdicts == [("not-run", None), ("holds", "new")]


def test_recorded_claim_runs_only_with_downloaded_data(course, monkeypatch, tmp_path):
    monkeypatch.setenv("COT_DATA", str(tmp_path))
    monkeypatch.setattr(downloads, "load_registry", lambda: {"logs.json": "its hash"})
    course.edit_source('evidence="exact"', 'evidence="recorded"')
    assert "run cot download" in course.run_claims()[1]["sides"]["reason"]
    (tmp_path / "logs.json").touch()
    assert course.run_claims()[1]["sides"]["status"] == "holds"


def test_pretrained_claim_needs_evidence_all_which_fails_on_a_skip(course):
    course.edit_source('evidence="exact"', 'evidence="pretrained"')
    assert "needs a model" in course.run_claims()[1]["sides"]["reason"]
    assert course.run_claims("--evidence", "all")[1]["sides"]["status"] == "holds"
    course.edit_source('evidence="pretrained"', 'evidence="exact"')
    course.edit_source("    figures.plot", "    pytest.skip('no coin')\n    figures.plot")
    status, _, output = course.run_claims("--evidence", "all")
    assert status == 1 and "sides did not run: no coin" in output


def test_failed_control_fails_its_claim(course, monkeypatch):
    monkeypatch.setenv("FAIR", "90")
    status, claims, _ = course.run_claims()
    assert (status, claims["heads"]["status"]) == (1, "fails")
    assert "control" in claims["heads"]["reason"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('@control("heads")', "", "heads has no control"),
        ('@control("heads")', '@control("tails")', "not in its file"),
        ('claim("sides"', 'claim("heads"', "2 have the id heads"),
        ('"""A coin has two sides."""', "", "needs a docstring"),
        ("def test_fair", "def fair", "would never run fair"),
        ('assert figures.exact("sides"', 'figures.exact("sides"', "comparison with no assert"),
        ('"exact"', '"hearsay"', "evidence must be one of"),
        (', "differs")', ")", "verdict"),
        (', "differs")', ', "confirms")', "agrees or differs"),
        ('"Any coin."', '"", illustration="Glue.", paper=Paper("", "", "agrees")', "cannot agree"),
        ('"Any coin."', '"", illustration=True', "must state what was built in"),
    ],
)
def test_collection_rejects_invalid_declaration(course, old, new, message):
    course.edit_source(old, new)
    status, _, output = course.run_claims("-m", "card")
    assert status != 0 and message in output


@pytest.mark.parametrize(
    ("hit_count", "drift", "strict_status"),
    [(900, "unchanged", 0), (898, "unchanged", 0), (897, "moved", 1)],
)
def test_drift_fails_only_with_strict_drift(
    accepted_course, monkeypatch, hit_count, drift, strict_status
):
    monkeypatch.setenv("HEADS", str(hit_count))
    status, claims, _ = accepted_course.run_claims()
    assert (status, claims["heads"]["status"], claims["heads"]["drift"]) == (0, "holds", drift)
    assert accepted_course.run_claims("--strict-drift")[0] == strict_status


def test_failed_claim_prints_details_and_is_not_accepted(accepted_course, monkeypatch):
    before = accepted_course.ledger_file.read_text()
    monkeypatch.setenv("HEADS", "500")
    status, _, output = accepted_course.run_claims("--accept")
    assert status == 1
    assert '"The coin mostly shows heads."' in output and "heads was 90.0%, now 50.0%" in output
    assert "--accept refused" in output and accepted_course.ledger_file.read_text() == before


@pytest.mark.parametrize("option", ["--seed=1", "--retrain"])
def test_accept_rejects_seed_and_retrain(course, option):
    status, _, output = course.run_claims("--accept", option)
    assert status != 0 and f"refuses {option[:6]}" in output and not course.ledger_file.exists()


def test_partial_accept_preserves_other_entries(accepted_course, monkeypatch):
    before = json.loads(accepted_course.ledger_file.read_text())["claims"]
    monkeypatch.setenv("HEADS", "800")
    output = accepted_course.run_claims("--accept", path="claims/test_temporary.py::test_heads")[2]
    after = json.loads(accepted_course.ledger_file.read_text())["claims"]
    assert '- "heads": {"value": 0.9' in output and '+ "heads": {"value": 0.8' in output
    del before["heads"]["figures"]["heads"], after["heads"]["figures"]["heads"]
    assert after == before


def test_added_and_removed_claims_fail_strict_drift_until_accepted(accepted_course):
    accepted_course.edit_source('claim("sides"', 'claim("faces"')
    status, _, output = accepted_course.run_claims("--strict-drift")
    assert status == 1 and "faces (new), sides (vanished)" in output
    accepted_course.run_claims("--accept")
    assert accepted_course.run_claims("--strict-drift")[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [("<<<<<<< ours", "restore the ledger"), ('{"format": 9, "claims": {}}', "format 9")],
)
def test_unreadable_ledger_is_reported_and_not_overwritten(course, text, message):
    course.ledger_file.write_text(text)
    status, _, output = course.run_claims("--accept")
    assert status == 1 and message in output and course.ledger_file.read_text() == text


def test_github_job_summary_contains_table(course, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    course.run_claims()
    summary = (tmp_path / "summary").read_text()
    assert "| heads | holds | new | trained | differs\\* | heads 90.0%" in summary


def test_slow_recipe_trains_only_with_slow_option(course):
    course.edit_source(
        'def test_sides(figures):\n    """A coin has two sides."""',
        """def test_sides(figures, trained):
    '''Slow.'''
    from cot.tasks.two_hop import TwoHop
    from cot.training.recipe import Recipe
    trained(Recipe("mine", TwoHop(), steps=2, slow=True))""",
    )

    def run_claim(*options):
        arguments = ["--claim=sides", "--claims-json=run.json", *options]
        result = course.pytester.runpytest_subprocess(*arguments)
        claim = json.loads(course.run_file.read_text())["claims"][1]
        return result.ret, claim["status"]

    assert run_claim() == (1, "stale")
    assert run_claim("--retrain") == (0, "not-run")
    assert run_claim("--retrain", "--slow") == (0, "holds")


def test_sweep_reports_ranges_resumes_and_sets_tolerances(accepted_course, cot, monkeypatch):
    sweep = ["sweep", "--claims", accepted_course.directory, "--first-seed", 100, "--seeds", 2]
    status, output = cot(*sweep)
    assert status == 0 and "heads: holds in 2 of 2 runs" in output and "79.9% to 80.0%" in output
    monkeypatch.setenv("HEADS", "500")  # affects only a job that is rerun
    next(accepted_course.pytester.path.glob("sweep/*/seed-101-*")).write_text('{"format": 1, "cla')
    status, output = cot(*sweep, "--set-tolerances")
    assert status == 1 and "holds in 1 of 2 runs" in output and "seed-101-auto: " in output
    stored = json.loads(accepted_course.ledger_file.read_text())["claims"]["heads"]["figures"][
        "heads"
    ]
    assert (stored["tolerance"], stored["runs"]) == (0.101, 1)


def test_sweep_rejects_seed_option_and_locked_directory(course, cot):
    arguments = ["sweep", "--claims", course.directory, "--seeds=1"]
    status, output = cot(*arguments, "--seed=3")
    assert status == 2 and "not --seed" in output
    with ResumableDirectory(course.path / "sweep").lock_directory():
        status, output = cot(*arguments)
    assert status == 2 and "another run is writing" in output


def test_report_escapes_text_and_writes_every_format(accepted_course, cot, tmp_path):
    assert cot("report", "--claims", accepted_course.directory, "--out", tmp_path / "out")[0] == 0
    page = (tmp_path / "out/index.html").read_text()
    macros = (tmp_path / "out/numbers.tex").read_text()
    assert "<mark>H</mark> &lt;script&gt;" in page and "<b>" not in page
    assert "not the lecture's numbers" not in page
    assert r"\csname cot@heads/heads/figure\endcsname{90.0\%}" in macros
    assert json.loads((tmp_path / "out/numbers.json").read_text())["lecture"] is True
    plots = {path.name for path in (tmp_path / "out/plots").iterdir()}
    assert {"heads.svg", "heads.png", "sides.svg", "sides.png"} <= plots


def test_report_marks_nonzero_seed_as_draft(accepted_course, cot, tmp_path):
    accepted_course.run_claims("--seed", "1")
    cot("report", "--from", accepted_course.run_file, "--out", tmp_path / "out")
    for name in ("index.html", "numbers.tex", "numbers.json"):
        assert "seed 1" in (tmp_path / "out" / name).read_text()
    assert "{draft}" in (tmp_path / "out/numbers.tex").read_text()


@pytest.mark.parametrize("corrupt_text", [None, "", '{"plots": [', "[]"])
def test_report_of_partial_run_lists_omissions_and_is_not_draft(
    accepted_course, cot, tmp_path, corrupt_text
):
    output_directory = tmp_path / "out"
    accepted_course.run_claims()
    cot("report", "--from", accepted_course.run_file, "--out", output_directory)
    (output_directory / "plots/mine.png").touch()
    if corrupt_text is not None:
        (output_directory / "numbers.json").write_text(corrupt_text)
    accepted_course.test_file.write_text(
        SOURCE[: SOURCE.index('@claim("sides"')]
    )  # as if in another chapter
    accepted_course.run_claims("-m", "card", path="claims/test_temporary.py")
    assert cot("report", "--from", accepted_course.run_file, "--out", output_directory)[0] == 0

    numbers = json.loads((output_directory / "numbers.json").read_text())
    assert numbers["lecture"] and not numbers["caveats"]
    assert numbers["left_out"] == ["the claims sides", "some controls or limits of heads"]
    page = (output_directory / "index.html").read_text()
    assert "The claims sides." in page and ">uncontrolled<" in page
    assert (
        "not the lecture's" not in (page + (output_directory / "numbers.tex").read_text()).lower()
    )
    assert {path.stem for path in (output_directory / "plots").iterdir()} == {
        "heads",
        "headline",
        "mine",
    }


def test_illustration_note_appears_in_every_output(course, cot, tmp_path):
    course.edit_source(
        "paper=PAPER)", r'paper=PAPER, illustration=r"We glued 5% of \it.", real="sides")'
    )
    _, claims, output = course.run_claims("--accept")
    assert claims["heads"]["illustration"] == r"We glued 5% of \it."
    assert "heads holds new illustration" in output.replace("unchanged", "new")
    assert "Built in: We glued" in output

    output_directory = tmp_path / "report"
    assert cot("report", "--from", course.run_file, "--out", output_directory)[0] == 0
    for name in ("index.html", "numbers.json", "numbers.tex", "plots/heads.svg"):
        assert "We glued 5" in (output_directory / name).read_text()
    assert r"5\symbol{37} of \symbol{92}it" in (output_directory / "numbers.tex").read_text()
    assert 'href="#sides"' in (output_directory / "index.html").read_text()


def test_lecture_has_few_illustrations_and_its_referenced_ids_lead_to_real_models(pytester):
    pytester.runpytest_subprocess(CLAIMS, "--claim=more-votes-can-hurt", "--claims-json=run.json")
    claims = json.loads((pytester.path / "run.json").read_text())["claims"]
    real = {claim["id"] for claim in claims if claim["evidence"] in ("recorded", "pretrained")}
    referenced_ids = {id for claim in claims for id in claim["real"]}
    assert referenced_ids and referenced_ids <= real
    assert 0 < sum(bool(claim["illustration"]) for claim in claims) <= 8


def test_dask_sweep_matches_local_sweep_after_worker_crash(course, cot, tmp_path):
    kill_code = f"""
    killed = {str(tmp_path / "killed")!r}
    if seed == 3 and os.environ.get("IN_CLUSTER") and not os.path.exists(killed):
        open(killed, "w").close()
        os.kill(os.getppid(), 9)  # the worker, in the middle of this job
    """
    first_line = '\n    hits = int(os.environ.get("HEADS"'
    course.edit_source(first_line, kill_code + first_line)

    def run_sweep(output_directory, *options):
        sweep = ["sweep", "--claims", course.directory, "--first-seed=1", "--seeds=4"]
        assert cot(*sweep, "--out", output_directory, *options)[0] == 0
        return {
            path.name: json.loads(path.read_text()) for path in output_directory.glob("*/*.json")
        }

    local = run_sweep(tmp_path / "local")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "env": {"IN_CLUSTER": "1"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        assert run_sweep(tmp_path / "cluster", "--scheduler", cluster.scheduler_address) == local
    assert len(local) == 4 and (tmp_path / "killed").exists()


@pytest.mark.parametrize(
    ("decorator", "arguments", "body"),
    [
        ('@pytest.mark.parametrize("x", [0, 1])\n', "figures, x", "assert x"),
        ("@pytest.mark.xfail\n", "figures", "assert 0"),
        ("", "figures, subtests", "with subtests.test():\n        assert 0"),
    ],
    ids=["parameters", "xfail", "subtests"],
)
def test_partial_or_expected_failure_fails_claim(course, decorator, arguments, body):
    new = f'{decorator}def test_fair({arguments}):\n    """Fair."""\n    {body}'
    course.edit_source('def test_fair(figures):\n    """A fair coin does not."""', new)
    status, claims, _ = course.run_claims("--accept")
    assert (status, claims["heads"]["status"], course.ledger_file.exists()) == (1, "fails", False)


@pytest.mark.parametrize("value", ["False", "True", "0"])
def test_claim_that_returns_a_value_fails(course, value):
    course.edit_source('assert figures.exact("sides", len({"H", "T"})) == 2', f"return {value}")
    status, claims, output = course.run_claims("-p", "no:warnings")
    assert (status, claims["sides"]["status"]) == (1, "fails") and "write assert" in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('@control("heads")', '@control("heads")\n@pytest.mark.skip'),
        (
            '    hits = int(os.environ.get("FAIR"',
            '    pytest.importorskip("no_such")\n    hits = int(os.environ.get("FAIR"',
        ),
    ],
)
def test_skipped_control_marks_claim_not_run(accepted_course, old, new):
    accepted_course.edit_source(old, new)
    status, claims, output = accepted_course.run_claims("--strict-drift")
    assert (status, claims["heads"]["status"]) == (
        1,
        "not-run",
    ) and "test_fair was skipped" in output


@pytest.mark.parametrize("sentence", ["A fair coin does not.", "The coin mostly shows heads."])
def test_worker_crash_fails_claim(course, sentence):
    course.edit_source(f'{sentence}"""', f'{sentence}"""\n    os._exit(1)')
    status, claims, output = course.run_claims("-n", "1")
    assert (status, claims["heads"]["status"], claims["sides"]["status"]) == (1, "fails", "holds")
    assert "its process crashed" in output


def test_swept_tolerance_applies_only_to_retrained_weights(accepted_course, monkeypatch):
    stored = json.loads(accepted_course.ledger_file.read_text())
    stored["claims"]["heads"]["figures"]["heads"] |= {"tolerance": 0.2, "runs": 20}
    accepted_course.ledger_file.write_text(json.dumps(stored))
    monkeypatch.setenv("HEADS", "865")
    assert accepted_course.run_claims()[1]["heads"]["drift"] == "moved"
    assert accepted_course.run_claims("--seed=1")[1]["heads"]["drift"] == "unchanged"


def test_drift_allows_two_flips_but_no_interval_change(accepted_course, monkeypatch):
    for hit_count, drift in ((52, "unchanged"), (53, "moved")):
        monkeypatch.setenv("FAIR", str(hit_count))
        assert accepted_course.run_claims()[1]["heads"]["drift"] == drift
    monkeypatch.setenv("FAIR", "50")
    monkeypatch.setattr("cot.stats.Z", 1.28)
    assert "40.4 to 59.6), now 50.0% (50/100; 43.7" in accepted_course.run_claims()[2]


@pytest.mark.parametrize(
    "entry",
    [
        {},
        None,
        {"statement": "", "figures": {"sides": {"value": 2}}},
        {
            "statement": "",
            "figures": {"x": dict.fromkeys("value n low high kind tolerance".split())},
        },
    ],
)
def test_invalid_ledger_entry_is_reported(accepted_course, entry):
    stored = json.loads(accepted_course.ledger_file.read_text())
    accepted_course.ledger_file.write_text(
        json.dumps(stored | {"claims": stored["claims"] | {"sides": entry}})
    )
    status, _, output = accepted_course.run_claims()
    assert status == 1 and "ledger.json" in output and "invalid claims.sides" in output


def test_changed_plot_point_is_drift(accepted_course):
    accepted_course.edit_source("{1: 2, 2: 4}", "{1: 2.5, 2: 4}")
    assert accepted_course.run_claims()[1]["sides"]["changes"] == [
        "plot-1: all at 1 was 2, now 2.5 (no model runs, so it must be equal)"
    ]


def test_parametrized_control_records_figures_of_each_case(course):
    course.edit_source(
        'def test_fair(figures):\n    """A fair coin does not."""',
        '@pytest.mark.parametrize("x", [1, 2])\ndef test_fair(figures, x):\n    """Fair."""\n'
        '    figures.exact("x", x)',
    )
    figures = course.run_claims()[1]["heads"]["checks"][0]["figures"]
    assert (figures["x"]["value"], figures["x-2"]["value"]) == (1, 2)


def test_claims_of_skipped_file_stay_in_ledger(accepted_course):
    (accepted_course.directory / "test_more.py").write_text(
        "import pytest\npytest.importorskip('no_such')"
    )
    accepted_course.test_file.write_text(SOURCE[: SOURCE.index('@claim("sides"')])
    assert (
        accepted_course.run_claims("--accept")[0] == 0
        and "sides" in accepted_course.ledger_file.read_text()
    )
    assert accepted_course.run_claims("--strict-drift")[0] == 1


def test_report_flags_corrupt_or_missing_ledger(accepted_course, cot, tmp_path):
    accepted_course.ledger_file.write_text("")
    status, output = cot("report", "--from", accepted_course.run_file, "--out", tmp_path / "out")
    assert status == 2 and "restore the ledger" in output
    accepted_course.ledger_file.unlink()
    output = cot("report", "--from", accepted_course.run_file, "--out", tmp_path / "out")[1]
    assert "2 of the claims differ from the ledger" in output


CONFLICTING_PLUGIN = """
def pytest_addoption(parser):
    parser.addoption("--seed")
    parser.addoption("--device")
    parser.addoption("--slow", action="store_true")
    parser.addoption("--accept", action="store_true")
"""


def test_options_of_another_project_are_not_translated(pytester):
    pytester.makeconftest(CONFLICTING_PLUGIN)
    pytester.makepyfile("""
        def test_options(pytestconfig):
            option = pytestconfig.option
            assert (option.seed, option.device, option.slow) == ("abc", "iPhone", True)
            assert option.cot_seed is None and not option.cot_slow
    """)
    pytester.runpytest("--seed", "abc", "--device=iPhone", "--slow").assert_outcomes(passed=1)


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_short_options_take_precedence_over_conflicting_plugin(course, options):
    course.pytester.makepyfile(conflicting=CONFLICTING_PLUGIN)
    course.pytester.makeini("[pytest]\npythonpath = .\naddopts = -p conflicting --device iPhone")
    status, claims, _ = course.run_claims("--seed", "100", "--device", "cpu", *options)
    assert status == 0 and claims["heads"]["figures"]["heads"]["value"] == 0.8


def test_short_options_work_without_path_argument(course):
    assert (
        course.run_claims("--seed=100", path="-q")[1]["heads"]["figures"]["heads"]["value"] == 0.8
    )


def test_every_option_has_short_name(pytester):
    declared = set(re.findall(r"--cot-([a-z-]+)", pytester.runpytest("--help").stdout.str()))
    assert {f"--{name}" for name in declared} == set(SHORT_NAMES)


def test_run_without_checksum_counts_as_edited(accepted_course, cot, tmp_path):
    run = json.loads(accepted_course.run_file.read_text())
    del run["checksum"]
    accepted_course.run_file.write_text(json.dumps(run))
    assert (
        "was edited"
        in cot("report", "--from", accepted_course.run_file, "--out", tmp_path / "out")[1]
    )
    assert "{draft}" in (tmp_path / "out/numbers.tex").read_text()


def test_smaller_count_is_drift_and_deferred_control_is_reported(accepted_course):
    accepted_course.edit_source("i < hits for i in range(1000)", "i < 90 for i in range(100)")
    assert "heads was measured on 1000, now on 100" in accepted_course.run_claims()[2]
    accepted_course.test_file.write_text(SOURCE)
    accepted_course.edit_source('@control("heads")', '@control("heads", long=True)')
    status, _, output = accepted_course.run_claims("--strict-drift")
    assert status == 0 and "heads uncontrolled" in output and "its control did not run" in output


@pytest.mark.parametrize(
    ("value", "expected_status", "message"),
    [(0.5, 0, "edited after it was saved"), ("half", 2, "votes-9.value")],
)
def test_edited_run_is_draft_or_rejected(cot, pytester, value, expected_status, message):
    pytester.runpytest_subprocess(CLAIMS, "--claim=more-votes-can-hurt", "--claims-json=run.json")
    path = pytester.path / "run.json"
    run = json.loads(path.read_text())
    assert "was edited" not in cot("report", "--from", path, "--out", "clean")[1]
    claim = next(claim for claim in run["claims"] if claim["figures"])
    claim["figures"]["votes-9"]["value"] = value
    path.write_text(json.dumps(run))
    status, output = cot("report", "--from", path, "--out", "out")
    assert status == expected_status and message in output
    if status == 0:
        assert "50.0\\%\\textsuperscript{draft}" in (pytester.path / "out/numbers.tex").read_text()
