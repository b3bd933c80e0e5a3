"""The docs' code and commands run, and the README's table is the ledger's."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import find_chromium, require_program
from scripted import ScriptedModel

from cot.harness import ledger, table
from cot.harness.labels import read_labels
from cot.places import CLAIMS, LECTURE, ROOT
from cot.storage.wheel import create_zip

CORE_CLAIM_IDS = (
    "unseen-combinations",
    "prefill-moves-answers",
    "leader-bridge",
    "voting-converges-to-plurality",
)


def test_readmes_table_agrees_with_the_ledger():
    entries = ledger.read_ledger(CLAIMS / "ledger.json")
    rows = [(id, entries[id].statement, entries[id].get_figures("claim")) for id in CORE_CLAIM_IDS]
    expected = table.format_headline_table(rows, read_labels(LECTURE.lecture).describe_figure)
    assert f"<!-- headline -->\n{expected}<!-- end -->" in (ROOT / "README.md").read_text(), (
        "run: make readme"
    )


def test_lecturer_adds_a_claim_in_their_own_repository(pytester, doc_code):
    (pytester.mkdir("claims") / "test_mine.py").write_text(doc_code("course.md", "@claim("))
    assert "new" in pytester.runpytest_subprocess("claims", "--accept").stdout.str()
    process = pytester.runpytest_subprocess("claims", "--strict-drift")
    assert process.ret == 0 and re.search(
        r"facts-are-known +holds +unchanged", process.stdout.str()
    )


def test_custom_tree_search_example_runs(doc_code):
    def model(prompt):
        steps = {"cat": "cot\nbat\nzebra", "cot": "dot", "bat": "", "dot": "dog"}
        return "7" if "0 to 9" in prompt else steps[re.search(r"'(\w+)'", prompt)[1]]

    exec(doc_code("methods.md", "class Ladder"), namespace := {"model": ScriptedModel(model)})
    assert list(namespace["tree"].path()) == ["dog", "dot", "cot", "cat"]


def test_live_page_example_runs(doc_code, capsys):
    exec(doc_code("live.md", "budget_forcing"), {})
    assert capsys.readouterr().out == "4 4 3\n"


def test_answer_extraction_example_runs(doc_code, capsys):
    exec(doc_code("answers.md", "read_answer("), {})
    assert capsys.readouterr().out == "25\nB\n"


def test_evaluate_model_example_runs(doc_code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_code("evaluating.md", "evaluate_model("), {})
    assert capsys.readouterr().out == "20 200\n"


def test_readme_example_runs(doc_code, capsys):
    exec(doc_code("../README.md", "cot.train("), {})
    assert 0 < int(capsys.readouterr().out) < 1440


def test_reading_guide_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reading.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), namespace := {})
    assert namespace["text"] == "Hamburg mascot = dog"
    assert namespace["seen"].attention[1].shape == (1, 4, 7, 7)
    assert namespace["counts"] == [True]


def test_reading_path_stays_short():
    files = re.findall(r"^\| \d \| \[`(.*?)`", (ROOT / "docs/reading.md").read_text(), re.MULTILINE)
    lines = sum(len((ROOT / file).read_text(encoding="utf-8").splitlines()) for file in files)
    assert len(files) == 6 and lines <= 800


def test_released_store_api_still_works():
    from cot.methods.prompting import scratchpad
    from cot.places import recipe_named
    from cot.training.store import Store

    recipe = recipe_named("worksheets")
    (chain,) = scratchpad(Store().model(recipe), ["3 +4 *2"], recipe.task.form)
    assert chain.answer == "3"


def test_methods_page_example_runs(doc_code):
    exec(doc_code("methods.md", "self_consistency("), namespace := {})
    assert namespace["chain"].answer == namespace["vote"].answer == "3"


@pytest.mark.installed
@pytest.mark.parametrize(
    "page", "lecturers slides live students graders evaluating pencil course".split()
)
def test_documented_commands_run(page, tmp_path):
    """Blocks marked `sh` are run. Those marked `console` need a machine, server or cluster."""
    if page == "graders":
        require_program("bubblewrap")
    shutil.copytree(CLAIMS, tmp_path / "claims")
    solution = (ROOT / "tests/solutions/plain.py").read_bytes()
    (tmp_path / "solution.py").write_bytes(solution)
    (tmp_path / "submissions.zip").write_bytes(create_zip({"ann_11_1_solution.py": solution}))
    (tmp_path / "export.csv").write_text("Student,ID,Votes (7)\nPoints Possible,,10\nAnn,11,\n")
    (tmp_path / "questions.csv").write_text("question,answer\nWhat is 2 + 3?,5\n")
    (tmp_path / "saved.jsonl").write_text('{"completion": "The answer is 5."}')
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(
        ["bash", "-exc", "".join(blocks)], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert blocks and process.returncode == 0, process.stdout[-2000:] + process.stderr[-2000:]


@pytest.mark.needs("chromium")
def test_report_renders_in_browser(cot, tmp_path):
    from playwright.sync_api import sync_playwright

    assert cot("report", "--out", tmp_path, "-k", "test_01 or test_02_")[0] == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "index.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [
            page.url
        ]  # self-contained
        assert page.eval_on_selector_all("article", "all => all.map(one => one.id)")[:4] == list(
            CORE_CLAIM_IDS
        )
        assert page.eval_on_selector_all(
            "img", "all => all.length >= 4 && all.every(one => one.naturalWidth > 0)"
        )
        assert page.locator("#prefill-moves-answers mark").inner_text().istitle()
        page.click("#leader-bridge summary")
        assert page.locator("#leader-bridge details pre").first.is_visible()
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
