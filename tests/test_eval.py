import json
import sqlite3
from fractions import Fraction
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace
from typing import get_args, get_type_hints

import pytest
from scripted import ScriptedModel

from cot.errors import InputError
from cot.evaluation import evaluate_model, score_predictions
from cot.evaluation.datasets import load_dataset
from cot.evaluation.files import read_questions
from cot.methods import active_prompt
from cot.methods.base import Context, Settings
from cot.methods.registry import METHOD_REGISTRY, get_methods
from cot.models.engine import Engine
from cot.places import LECTURE
from cot.storage import downloads
from cot.storage.tables import encode_table, read_table
from cot.tasks.registry import TASK_REGISTRY


@pytest.fixture
def run_eval(cot, tmp_path):
    def run_command(*options, model="worksheets", data="arithmetic"):
        out = tmp_path / "out"
        return cot("eval", "--model", model, "--data", data, "--out", out, "--limit", 20, *options)

    return run_command


def read_saved_score(tmp_path, method):
    return json.loads((tmp_path / "out/summary.json").read_text())["methods"][method]


def test_table_compares_with_the_first_method(run_eval, tmp_path):
    methods = ["standard", "few-shot", "cot-decoding", "auto-cot"]
    status, output = run_eval(*(f"--method={method}" for method in methods))
    assert status == 0
    assert "against standard" in output and "100.0% (20/20;" in output and "Rule:" in output
    rows = [json.loads(line) for line in (tmp_path / "out/few-shot.jsonl").read_text().splitlines()]
    assert [row["right"] for row in rows] == [True] * 20
    assert (tmp_path / "out/accuracy.png").exists()


@pytest.mark.parametrize(
    ("name", "kept_fraction"),
    [("traces.sqlite", 0.6), ("traces.sqlite", 0.001), ("configuration.json", 0)],
)
def test_truncated_file_is_reported_and_recoverable(run_eval, tmp_path, name, kept_fraction):
    run_eval("--method=self-consistency")
    path = tmp_path / "out" / name
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_fraction * len(content))])
    status, output = run_eval("--method=self-consistency")
    assert status == 2 and str(path) in output and "delete it" in output
    path.unlink()
    assert run_eval("--method=self-consistency")[0] == 0


def test_interrupted_run_resumes_with_nothing_lost_or_repeated(run_eval, monkeypatch, tmp_path):
    generated = []
    stream = Engine.stream_traces

    def stream_until_interrupt(*arguments):
        for item in stream(*arguments):
            generated.append(item)
            yield item
            if len(generated) == 47:
                raise KeyboardInterrupt

    monkeypatch.setattr(Engine, "stream_traces", stream_until_interrupt)
    assert run_eval("--method=self-consistency")[0] == 130
    database = sqlite3.connect(tmp_path / "out/traces.sqlite")
    assert database.execute("SELECT count(*) FROM traces").fetchone() == (47,)
    assert run_eval("--method=self-consistency")[0] == run_eval("--method=self-consistency")[0] == 0
    assert len(generated) == 20 * 10


def test_output_directory_rejects_other_configuration(run_eval):
    run_eval("--method=direct")
    assert run_eval("--method=scratchpad")[0] == 0
    status, output = run_eval("--method=direct", model="width-32")
    assert status == 2 and "model 'worksheets'" in output


def test_truncated_replies_are_counted(run_eval, tmp_path):
    run_eval("--method=scratchpad", "--max-tokens=3")
    score = read_saved_score(tmp_path, "scratchpad")
    assert (score["cut_off"], score["unread"], score["right"], score["tokens"]) == (
        20,
        20,
        0,
        60,
    )


def test_active_prompt_requires_and_reads_annotations(run_eval, tmp_path):
    run_eval("--method=active-prompt")
    path = tmp_path / "out/annotate.csv"
    table = read_table(path, ["question"])
    path.write_bytes(
        encode_table([table.header, *([question, ""] for question, _ in table.rows.values())])
    )
    assert "line 2: write a worked solution" in run_eval("--method=active-prompt")[1]
    path.write_bytes(
        encode_table([table.header, *([question, "= 3"] for question, _ in table.rows.values())])
    )
    run_eval("--method=active-prompt")
    assert read_saved_score(tmp_path, "active-prompt")["tokens"] == 2 * 20


def test_options_offer_every_measure_of_uncertainty():
    assert get_args(get_type_hints(Settings)["uncertainty"]) == active_prompt.MEASURE_NAMES


@pytest.mark.parametrize(
    ("task", "methods"),
    [("game-of-24", ["tree", "tree-depth-first"]), ("counting", ["chain", "tree", "graph"])],
)
def test_search_methods_solve_their_tasks(run_eval, tmp_path, task, methods):
    assert run_eval(*(f"--method={method}" for method in methods), model=task, data=task)[0] == 0
    assert read_saved_score(tmp_path, methods[-1])["right"] >= 17


@pytest.mark.parametrize(
    ("options", "names", "expected_message"),
    [
        (["--method=guess"], {}, "is not a method"),
        (["--method=direct"], {"model": "gpt"}, "a model is hf:NAME"),
        (["--method=direct"], {"model": "openai:x"}, "--base-url"),
        (["--method=direct", "--base-url=x"], {}, "only for a model openai:NAME"),
        (["--method=direct"], {"model": "hf:x", "data": "nowhere.csv"}, "is not a file"),
        (["--method=direct"], {"data": "two-hop"}, "was not trained on"),
        (["--method=direct"], {"model": "cups-chain"}, "use --data cups"),
        (
            ["--method=plain"],
            {"model": "coin-flip-direct", "data": "coin-flip"},
            "use: direct, self-consistency",
        ),
        (["--method=few-shot"], {"model": "width-32"}, "is not a method for arithmetic"),
        (["--method=prefill"], {}, "needs a thought"),
        (["--method=direct", "--shots=2.5"], {}, "expected an integer"),
        (["--method=direct", "--samples=0"], {}, "--samples must be from 1 to 10000"),
        (["--method=direct"], {"model": "hf:x", "data": "cups"}, "no English version"),
    ],
)
def test_eval_rejects_invalid_options(run_eval, options, names, expected_message):
    status, output = run_eval(*options, **names)
    assert status == 2 and expected_message in output


@pytest.mark.parametrize("name", ["arithmetic", "coin-flip", "last-letter"])
def test_english_solutions_parse_to_their_answers(name):
    data = load_dataset(name)
    for question in data.pool[:50]:
        assert data.form.read(question.solution).value == question.answer


def test_vote_gets_the_same_examples_as_few_shot(tmp_path):
    train = tmp_path / "train.csv"
    train.write_text("question,answer,chain\nOne and one?,2,1 + 1 = 2.\n")
    data = load_dataset("arithmetic", train=train)
    requests = []
    model = SimpleNamespace(generate=lambda prompts, _: requests.append(prompts) or [])
    for method in get_methods(["few-shot", "self-consistency"], data):
        method.create_solver(Context(model, data, Settings()))(["Two and two?"])
    assert requests[0] == requests[1] and "1 + 1 = 2." in requests[0][0].text


@pytest.mark.parametrize("name", TASK_REGISTRY)
def test_every_task_runs_every_method_that_it_declares_and_rescores_alike(name, tmp_path):
    recipe = LECTURE.find_default_recipe(type(TASK_REGISTRY[name]))
    capabilities = recipe.task.capabilities
    methods = [method.name for method in METHOD_REGISTRY if method.requires in capabilities]
    thought = recipe.task.vocabulary()[-1] if "prefill" in methods else None
    settings = Settings(samples=3, pool=20, prefill=thought)
    scores = evaluate_model(recipe.name, name, methods, tmp_path, settings=settings, limit=8)

    assert list(scores) == methods
    assert sum(scores[recipe.task.default_methods[-1]].outcomes) >= (2 if name == "sorting" else 6)
    for method in methods if "direct" in capabilities else []:
        _, rescored = score_predictions(tmp_path / f"{method}.jsonl")
        assert rescored.outcomes == scores[method].outcomes, method


def test_smaller_budget_forces_fewer_states_and_lowers_accuracy(tmp_path):
    def evaluate_budget(budget):
        arguments = ("cups-skipping", "cups", ["budget-forcing"], tmp_path)
        scores = evaluate_model(*arguments, settings=Settings(budget=budget), limit=50)
        return scores["budget-forcing"]

    small, large = evaluate_budget(1), evaluate_budget(18)
    assert (small.token_count, large.token_count) == (50, 50 * 10)
    assert large.truncated_count == 0
    assert sum(small.outcomes) < 30 and sum(large.outcomes) > 45


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"model": 3}, "model must be a name or a ModelSpec"),
        ({"methods": "direct"}, "not the string 'direct'"),
        ({"limit": 0}, "limit must be at least 1, not 0"),
    ],
)
def test_evaluate_model_names_invalid_argument(tmp_path, changes, expected_message):
    arguments = {"model": "two-hop", "data": "two-hop", "methods": ["direct"]} | changes
    with pytest.raises(InputError, match=expected_message):
        evaluate_model(**arguments, output_directory=tmp_path)


def test_settings_that_no_method_reads_are_reported(run_eval):
    status, output = run_eval("--method=few-shot", "--shots=6", "--pool=5", "--budget=4")
    assert status == 0 and "None of these methods uses --pool, --budget" in output
    assert "takes 3 examples, not 6" in output


def test_replies_of_a_tiny_model_score_alike_outside_their_directory(tmp_path):
    scores = evaluate_model("two-hop", "two-hop", ["scratchpad"], tmp_path / "run", limit=20)
    copy = (tmp_path / "run/scratchpad.jsonl").copy(tmp_path / "copy.jsonl")
    assert score_predictions(str(copy))[1].outcomes == scores["scratchpad"].outcomes
    assert sum(scores["scratchpad"].outcomes) >= 18


def test_budget_forcing_in_english_appends_wait_once():
    model = ScriptedModel(lambda prompt: " 5." if prompt.endswith("The answer is") else " Hmm.")
    dataset = load_dataset("arithmetic")
    (method,) = get_methods(["budget-forcing"], dataset)
    (result,) = method.create_solver(Context(model, dataset, Settings()))(["Two and three?"])
    assert result.answer == 5
    assert result.traces[-1].reply.endswith("step. Hmm. Wait Hmm. The answer is 5.")


CLEAN = 'question,answer\n"Half of 5, café?",2.5\nMany?,1200\n'
TABS = 'question\tanswer\n"Half of 5, café?"\t2.5\nMany?\t1200\n'
SEMICOLONS = "My quiz;\r\n\r\n Question ;ANSWER\r\nHalf of 5, café?;2,5\r\n;\r\nMany?;1 200\r\n"
JSONL = (
    '{"Question": "Half of 5, café?", "answer": 2.5}\r\n\r\n'
    '{"question": "Many?", "answer": "#### 1,200"}'
)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.csv", CLEAN.encode()),
        ("a.csv", CLEAN.encode("cp1252")),
        ("a.txt", TABS.encode("utf-16")),
        ("a.CSV", SEMICOLONS.encode("utf-8-sig")),
        ("a.jsonl", JSONL.encode()),
    ],
)
def test_question_file_encodings_and_delimiters(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    questions, kind, _ = read_questions(tmp_path / name)
    assert kind == "number"
    assert [q[:2] for q in questions] == [("Half of 5, café?", Fraction(5, 2)), ("Many?", 1200)]


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.csv", "question,reply\nWhy?,1", "columns question, answer"),
        ("a.csv", "question,answer\nWhy?,1\nAnd?,", "line 3: the answer is empty"),
        ("a.csv", "question,answer\nWhy, then?,1", "line 2: more cells"),
        ("a.csv", "question;answer\nWhy?;1,250", "line 2: is 1,250 a decimal"),
        ("a.csv", "question,answer\na,1\nb,2\nc,two", "line 4: the answer 'two'"),
        ("a.csv", 'question,answer\n"a,1\nb,2\n', "line 2"),
        (
            "a.jsonl",
            '{"question": "a", "answer": 1}\n{"question": "b"}',
            "line 2: no field 'answer'",
        ),
        ("a.csv", 'question,answer\n"a,1\nb,2\n"c",3', "line 2: a quote"),
        ("a.jsonl", '{"question": "a", "answer": [1]}', "must be a text"),
        ("a.jsonl", "[1]", "item 1: not a JSON object"),
    ],
)
def test_invalid_row_is_reported_with_line_number(tmp_path, name, text, expected_message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_questions(tmp_path / name)


@pytest.fixture
def run_score(cot, tmp_path):
    """Run `cot score` on the texts of two files, and return what it printed."""

    def run_command(predictions, *options, data=CLEAN, name="saved.csv"):
        options = (*options, "--page", tmp_path / "page.html")
        (tmp_path / "data.csv").write_text(data, encoding="utf-8")
        (tmp_path / name).write_text(predictions, encoding="utf-8")
        files = ["--data", tmp_path / "data.csv", "--predictions", tmp_path / name]
        return cot("score", *files, *options)[1]

    return run_command


def test_score_matches_by_id_and_names_its_rule(run_score):
    saved = '{"id": 1, "completion": "So $1,200."}\n{"id": 0, "completion": "The answer is 5/2"}'
    assert "100.0% (2/2" in run_score(saved, name="saved.jsonl")
    output = run_score(saved, "--rule", "strict", name="saved.jsonl")
    assert "50.0% (1/2" in output and "the stated answer only" in output
    assert "1 completions for 2 questions" in run_score('{"completion": "1"}', name="saved.jsonl")


def test_score_joins_on_the_datas_own_ids_and_counts_an_empty_completion(run_score):
    data = "id,question,answer\n1,Where?,St. Louis\n0,Who?,J. K. Rowling\n"
    saved = "id,completion\n0,The answer is J. Smith.\n1,The answer is St. Louis."
    assert "(1/2" in run_score(saved, data=data)
    saved = 'completion\n""\nJ. K. Rowling\n'
    assert "(1/2; 9.5 to 90.5), no answer in 1" in run_score(saved, data=data)


def test_score_matches_questions_however_they_were_saved(run_score):
    assert "(2/2" in run_score('question,completion\nMany?,1200\n"Half\u00a0of 5, cafe\u0301?",2.5')
    assert "(2/2" in run_score("id,completion\n1.0,1200\n0.0,2.5")
    output = run_score("question,completion\nMany?,1\nMany?,2")
    assert "line 3: the question 'Many?' is answered twice" in output
    assert "line 2: the data has no question 'Few?'" in run_score("question,completion\nFew?,1")


def test_download_is_pinned_and_checked(cot, tmp_path, monkeypatch):
    repository = "spcl/graph-of-thoughts"
    name = f"{repository}/examples/list.csv"
    served = tmp_path / "site" / repository / downloads.COMMITS[repository] / "examples/list.csv"
    served.parent.mkdir(parents=True)
    monkeypatch.setattr(downloads, "load_registry", lambda: {name: sha256(b"right").hexdigest()})
    monkeypatch.delenv("COT_DATA", raising=False)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
        served.write_text("wrong")
        with pytest.raises(InputError, match="cannot download"):
            downloads.fetch_file("list.csv")
        assert cot("download")[0] == 2 and not downloads.is_data_available()
        served.write_text("right")
        assert cot("download")[0] == 0 and downloads.is_data_available()
        assert downloads.fetch_file("list.csv").read_text() == "right"
        server.shutdown()
    monkeypatch.setenv("COT_DATA", str(tmp_path))
    with pytest.raises(InputError, match="COT_DATA is set"):
        downloads.fetch_file("list.csv")
