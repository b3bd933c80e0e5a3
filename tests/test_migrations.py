"""Files from the released commits still load. tests/released/write_files.sh generated them."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import courses  # noqa: F401
import pytest
from programs import get_sandbox_options
from released.echo_recipe import RECIPE, Echo

from cot.errors import InputError, StaleCheckpointError
from cot.grading.grader import read_grade
from cot.harness import ledger
from cot.harness.runs import read_run
from cot.storage.files import hash_values
from cot.training.recipe import Recipe
from cot.training.store import Store

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=["00e09b0", "bc0f3d3"])
def directory(request, pytester, monkeypatch):
    shutil.unpack_archive(RELEASED / f"{request.param}.zip", pytester.path)
    monkeypatch.setenv("COT_CACHE", str(pytester.path / "cache"))
    return pytester.path


@pytest.fixture
def store(directory):
    """The recipe is slow, so this store raises an error instead of training."""
    return Store(committed=directory / "checkpoints", precision="float32")


def read_format(path):
    return json.loads(path.read_text())["format"]


def test_ledger_is_compared_then_upgraded(directory, pytester):
    path = directory / "claims/ledger.json"
    before = ledger.read_ledger(path)
    assert pytester.runpytest("claims", "--strict-drift").ret == 0 and read_format(path) == 1
    assert pytester.runpytest("claims", "--accept").ret == 0 and read_format(path) == 2
    assert pytester.runpytest("claims", "--strict-drift", "--evidence=all").ret == 0
    after = ledger.read_ledger(path)
    assert after.keys() == before.keys() and not any(entry.outdated for entry in after.values())
    for id, entry in before.items():
        for name, accepted in entry.figures.items():
            assert after[id].figures[name].figure == pytest.approx(accepted.figure)


def test_migrated_ledger_reports_drift(directory, pytester):
    has_plots = "plots" in (directory / "claims/ledger.json").read_text()
    path = directory / "claims/test_coins.py"
    path.write_text(path.read_text().replace("271", "272").replace("n / 3", "n / 3.001"))
    output = str(pytester.runpytest("claims").stdout)
    assert "heads was 90.3%, now 90.7%" in output
    assert ("expected has changed" in output) == has_plots


def test_ledger_with_infinite_plot_value_loads(directory):
    path = directory / "claims/ledger.json"
    content = json.loads(path.read_text())
    content["claims"]["heads"]["plots"] = {"plot-1: expected": [float("inf")]}
    path.write_text(json.dumps(content))
    assert ledger.read_ledger(path)["heads"].figures["heads"].n == 300


def test_run_loads_completely_and_is_not_marked_draft(directory, cot):
    saved = json.loads((directory / "run.json").read_text())["claims"][0]
    run = read_run(directory / "run.json")
    claim = run.claims[0]
    assert not run.edited and claim.figures["heads"]._asdict() == saved["figures"]["heads"]
    points = [[x, *y] for x, y in claim.plots[0].lines["expected"]]
    assert points == saved["plots"][0]["lines"]["expected"]
    assert claim.transcripts[0].reply == "H H T" and claim.citation.finding == "90%"

    assert cot("report", "--from", "run.json", "--out", "new")[0] == 0
    numbers = json.loads((directory / "new/numbers.json").read_text())
    assert numbers["lecture"] and numbers["plots"] == ["heads", "heads-2"]
    # Format 1 accepted a sample separately from the full figures, so it cannot confirm them.
    assert not numbers["claims"].get("sixes")


def test_edited_run_stays_marked_edited(directory):
    path = directory / "run.json"
    path.write_text(path.read_text().replace("loaded", "fair"))
    assert read_run(path).edited


def test_run_with_nan_plot_value_loads_without_that_point(directory):
    path = directory / "run.json"
    run = json.loads(path.read_text())
    run["claims"][0]["plots"][0]["lines"]["expected"][0][1] = float("nan")
    keys = [key for key in ("seed", "retrained", "whole", "claims", "left_out") if key in run]
    path.write_text(
        json.dumps(run | {"checksum": hash_values(json.dumps([run[key] for key in keys]))})
    )
    loaded = read_run(path)
    assert not loaded.edited and len(loaded.claims[0].plots[0].lines["expected"]) == 49


def test_empty_run_and_newer_format_are_rejected(directory):
    path = directory / "run.json"
    run = json.loads(path.read_text())
    for change, message in [({"claims": []}, "has no claims"), ({"format": 3}, "has format 3")]:
        path.write_text(json.dumps(run | change))
        with pytest.raises(InputError, match=message):
            read_run(path)


def test_report_is_replaced_and_edits_are_backed_up(directory, cot):
    with (directory / "report/numbers.tex").open("a") as file:
        file.write("% my macro")
    status, output = cot("report", "--from", "run.json", "--out", "report")
    assert status == 0 and ".cot/backup" in output
    (backup,) = directory.glob("report/.cot/backup/*-numbers.tex")
    assert backup.read_text().endswith("% my macro")
    assert read_format(directory / "report/numbers.json") == 2


def test_committed_and_cached_checkpoints_load_without_training(store):
    store.load(RECIPE)
    store.load(replace(RECIPE, task=Echo(seed=1)))
    assert [weights.origin for weights in store.loaded] == ["committed", "retrained"]
    assert store.messages == []


@dataclass(frozen=True)
class EchoWithField(Echo):
    noise: float = 0.0


@dataclass(frozen=True)
class RecipeWithField(Recipe):
    dropout: float = 0.0


def test_checkpoint_accepts_new_default_fields_and_rejects_changed_values(store):
    extended = RecipeWithField(**vars(RECIPE) | {"task": EchoWithField()})
    store.load(extended)
    for change in ({"dropout": 0.1}, {"noise": 0.1}, {"muon_lr": 0.03}, {"steps": 400}):
        with pytest.raises(StaleCheckpointError, match="its recipe has changed"):
            store.load(extended.with_changes(**change))


def test_eval_directory_resumes(directory, cot):
    arguments = ["--model=two-hop", "--data=two-hop", "--method=scratchpad", "--limit=4"]
    assert "100.0% (4/4" in cot("score", "--predictions", "eval/scratchpad.jsonl")[1]
    before = json.loads((directory / "eval/summary.json").read_text())
    status, output = cot("eval", *arguments, "--out", "eval")
    assert status == 0, output
    assert json.loads((directory / "eval/summary.json").read_text()) == before | {"format": 2}
    assert read_format(directory / "eval/configuration.json") == 2
    with closing(sqlite3.connect(directory / "eval/traces.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        assert database.execute("SELECT count(*) FROM traces").fetchone() == (4,)


def test_grading_directory_resumes(directory, cot):
    (record,) = directory.glob("grades/records/????????????????.json")
    assert read_grade(record).sum_earned_points() == 5
    arguments = [
        "grade",
        "submissions",
        "--out=grades",
        "--exercise=plurality",
        *get_sandbox_options(),
    ]
    assert "--seed 0" in cot(*arguments, "--seed=1")[1]
    status, output = cot(*arguments)
    assert status == 0 and "edited" not in output and "changed since" not in output
    assert read_format(directory / "grades/records/batch.json") == 2
