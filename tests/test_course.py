"""A lecturer's own course, from `cot init` on. Each command runs in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from cot.places import ROOT


def run_module(directory, *words):
    env = {**os.environ, "COT_CACHE": str(directory.parent / "cache"), "GITHUB_STEP_SUMMARY": ""}
    command = [sys.executable, "-m", *map(str, words)]
    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    return process.returncode, " ".join((process.stdout + process.stderr).split())


@pytest.fixture(scope="module")
def initialized_course(tmp_path_factory):
    directory = tmp_path_factory.mktemp("init") / "course"
    directory.mkdir()
    (directory / "README.md").write_text("Mine.")
    status, output = run_module(directory, "cot", "init", ".")
    assert status == 0, output
    return directory


@pytest.fixture
def course(initialized_course, tmp_path):
    return shutil.copytree(initialized_course, tmp_path / "course")


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_new_course_passes_workflow_and_report_is_not_draft(course):
    *_, last_step = re.findall(r"run: (.*)", (course / ".github/workflows/claims.yml").read_text())
    status, output = run_module(course, *last_step.split())
    assert (
        status == 0
        and "parity-needs-a-chain holds unchanged" in output
        and "retrained" not in output
    )
    assert len(list(course.glob("vendor/cot-*.whl"))) == 1
    assert (
        run_module(course, "ruff", "check", "--config", ROOT / "pyproject.toml", "--ignore=I")[0]
        == 0
    )

    assert run_module(course, "cot", "report", "--out", "report")[0] == 0
    numbers = json.loads((course / "report/numbers.json").read_text())
    assert numbers["lecture"] and list(numbers["claims"]) == ["parity-needs-a-chain"]
    assert "draft" not in (course / "report/numbers.tex").read_text()


def test_init_overwrites_nothing(course):
    assert (course / "README.md").read_text() == "Mine."
    replace_in_file(course / "claims/parity.py", "LONG = 20", "LONG = 21")
    status, output = run_module(course, "cot", "init", ".")
    assert status == 2 and "parity.py has changes that would be lost" in output


def test_ask_finds_course_by_working_directory_or_option(course):
    assert "scratchpad odd right" in run_module(course, "cot", "ask", "--recipe=parity", "1 1 1")[1]
    elsewhere = ["cot", "ask", "--claims", course, "--recipe=parity-direct", "1", "0", "1"]
    assert "direct even right" in run_module(course / "vendor", *elsewhere)[1]


def test_eval_and_score_work_on_the_courses_own_task(course):
    for model in ("parity", "parity-direct"):
        command = f"cot eval --model {model} --data parity --method direct"
        status, output = run_module(course, *command.split())
        assert status == 0 and "/300;" in output, output
    command = "cot eval --model parity --data parity --method scratchpad --limit 20 --out chain"
    assert "(20/20;" in run_module(course, *command.split())[1]
    assert (
        "(20/20;"
        in run_module(course, "cot", "score", "--predictions", "chain/scratchpad.jsonl")[1]
    )


def test_only_commit_and_accept_change_the_numbers(course):
    weights = course / "checkpoints/parity-direct.safetensors"
    before = weights.read_bytes()
    replace_in_file(course / "claims/recipes.py", "chain=False", "chain=False, steps=250")
    assert (
        run_module(course, "cot", "train", "parity-direct")[0] == 0
        and weights.read_bytes() == before
    )

    status, output = run_module(course, "pytest", "claims", "--accept")
    assert (
        status == 1
        and "committed weights are missing or out of date" in output
        and "--accept refused" in output
    )
    assert "cot train parity-direct --commit" in output

    assert run_module(course, "cot", "train", "parity-direct", "--commit")[0] == 0
    assert weights.read_bytes() != before
    assert run_module(course, "pytest", "claims", "--accept")[0] == 0


def test_missing_weights_are_drift_despite_shadowed_fixtures(course):
    fixtures = "import pytest\n@pytest.fixture\ndef seed(): return 42\n"
    (course / "conftest.py").write_text(fixtures + "@pytest.fixture\ndef store(): pass\n")
    (course / "checkpoints/parity-direct.safetensors").unlink()
    status, output = run_module(course, "pytest", "claims", "--strict-drift")
    assert status == 1 and "holds moved" in output and "parity: retrained" not in output


def test_course_recipe_overrides_lecture_recipe(course, doc_code):
    (course / "claims/test_mine.py").write_text(doc_code("course.md", "@claim("))
    arguments = ["pytest", course / "claims/test_mine.py"]
    status, output = run_module(course, *arguments)
    assert status == 0 and "retrained" not in output  # with the lecture's recipe and weights

    with (course / "claims/recipes.py").open("a") as file:
        file.write("from cot.places import recipe_named\n")
        file.write('RECIPES += [recipe_named("two-hop").with_changes(steps=1)]\n')
    status, output = run_module(course / "vendor", *arguments)
    assert status == 1 and "facts-are-known fails" in output


def test_sweep_trains_the_courses_recipes(course):
    replace_in_file(course / "claims/recipes.py", "steps=300", "steps=2")
    status, output = run_module(course, "cot", "sweep", "--seeds=1")
    assert status == 1 and "holds in 0 of 1 runs" in output and "AssertionError" in output


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [("", "must define RECIPES"), ("RECIPES = [recipe_named('two-hop')] * 2", "two recipes named")],
)
def test_invalid_recipe_list_is_rejected(cot, tmp_path, code, expected_message):
    (tmp_path / "recipes.py").write_text(f"from cot.places import recipe_named\n{code}")
    status, output = cot("train", "--list", "--claims", tmp_path)
    assert status == 2 and expected_message in output
