"""Parsing of the layouts of published datasets, and scoring of saved replies."""

import json
import sqlite3
from html.parser import HTMLParser

import pytest
from pretrained import save_random_model

from cot.errors import InputError
from cot.evaluation.files import DataOptions, read_questions

PRIME_QUESTION = "Which is a prime?\nOptions:\n(A) 4\n(B) 7\n(C) 9"
LABELLED_OPTIONS = [
    {"label": label, "text": text} for label, text in zip("ABC", "479", strict=True)
]


def to_jsonl(*rows):
    return "\n".join(map(json.dumps, rows))


def make_prime_row(**fields):
    return to_jsonl({"question": "Which is a prime?", **fields})


LAYOUTS = {
    "SVAMP.json": (
        json.dumps(
            [{"ID": "a", "Body": "Ida has 7.", "Question": "How many?", "Answer": 7.0}], indent=4
        ),
        ("Ida has 7. How many?", "7", "number"),
    ),
    "MultiArith.json": (
        json.dumps([{"iIndex": 0, "lSolutions": [39.0], "sQuestion": " How many? "}], indent=4),
        ("How many?", "39", "number"),
    ),
    "AQuA.json": (
        make_prime_row(options=["A)4", "B)7", "C)9"], rationale="So.", correct="B"),
        None,
    ),
    "CommonsenseQA.jsonl": (
        to_jsonl(
            {
                "answerKey": "B",
                "question": {"stem": "Which is a prime?", "choices": LABELLED_OPTIONS},
            }
        ),
        None,
    ),
    "bbh.json": (
        json.dumps({"canary": "", "examples": [{"input": PRIME_QUESTION, "target": "(B)"}]}),
        None,
    ),
    "math500.json": (
        json.dumps([{"problem": "Area?", "solution": "$\\boxed{9\\pi}$", "answer": "9\\pi"}]),
        ("Area?", "9\\pi", "math"),
    ),
    "columns.jsonl": (
        make_prime_row(choices={"label": list("ABC"), "text": list("479")}, answerKey="B"),
        None,
    ),
    "index.jsonl": (make_prime_row(choices=list("479"), answer=1), None),
    "text.jsonl": (make_prime_row(choices=[4, 7, 9], answer="7"), None),
    "lettered.csv": ("Question,A,B,C,D,Answer\nWhich is a prime?,4,7,9,,b", None),
    "numbered.csv": ("question;Option 1;Option 2;Option 3;answer\nWhich is a prime?;4;7;9;B", None),
    "unordered.jsonl": (make_prime_row(options={"B": "7", "A": "4", "C": "9"}, answer="B"), None),
    "words.csv": (
        "question,A,B,answer\nWhere?,Rome,Paris,Paris",
        ("Where?\nOptions:\n(A) Rome\n(B) Paris", "B", "choice"),
    ),
    "cell.csv": ("question,choices,answer\nWhich is a prime?,\"['4', '7', '9']\",1", None),
    "typed.csv": ("question,options,answer\nWhich is a prime?,A) 4 B) 7 C) 9,B", None),
    "operands.csv": ("a,b,question,answer\n3,4,3 + 4?,7", ("3 + 4?", "7", "number")),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_yields_question_answer_and_kind(name, tmp_path):
    content, expected = LAYOUTS[name]
    (tmp_path / name).write_text(content)
    (question,), kind, _ = read_questions(tmp_path / name)
    assert (question.text, str(question.answer), kind) == (
        expected or (PRIME_QUESTION, "B", "choice")
    )


def test_one_based_option_numbers_are_inferred(tmp_path):
    rows = [{"question": "Which?", "choices": list("xyz"), "answer": n} for n in (1, 3)]
    (tmp_path / "a.jsonl").write_text(to_jsonl(*rows))
    assert [question.answer for question in read_questions(tmp_path / "a.jsonl")[0]] == ["A", "C"]


def test_split_option_in_big_bench_hard_is_kept_with_warning(tmp_path, capsys):
    rows = [{"input": PRIME_QUESTION, "target": target} for target in ("(A)", "(K)", "4, 7")]
    (tmp_path / "a.json").write_text(json.dumps({"examples": rows}))
    questions, _, _ = read_questions(tmp_path / "a.json")
    assert [question.answer for question in questions] == ["A", "K", "4, 7"]
    assert "item 3: '4, 7' is no option" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1.250,5", "1250.5"),
        ("1\u202f250", "1250"),
        ("2,5 %", "2.5 %"),
        ("1,450,000", "1,450,000"),  # as in GSM8K, whose solutions enter a digest
        ("192.168.100.200", "192.168.100.200"),
        ("a−b, c", "a−b, c"),
    ],
)
def test_only_numbers_of_other_locales_are_rewritten(cell, expected, tmp_path):
    (tmp_path / "a.jsonl").write_text(make_prime_row(answer=cell, chain="So."))
    (question,), _, _ = read_questions(tmp_path / "a.jsonl")
    assert question.solution == f"So.\nThe answer is {expected}."


def test_custom_field_names(tmp_path):
    row = {"Intro": "Which", "task": {"ask": "is a prime?"}, "x": 4, "y": 7, "z": 9, "Gold": "B"}
    (tmp_path / "a.jsonl").write_text(to_jsonl(row))
    options = DataOptions(
        question_field=("intro", "task.ask"), answer_field="gold", choices_field=("x", "y", "z")
    )
    assert read_questions(tmp_path / "a.jsonl", options)[0][0][:2] == (PRIME_QUESTION, "B")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", to_jsonl({"ask": "Why?", "gold": 1}), "among ask, gold; name them"),
        ("a.csv", "ask,gold\nWhy?,1", "--question-field"),
        ("a.json", '[\n{"question": "a", "answer": 1},\n{"question"}]', "line 3"),
        (
            "a.jsonl",
            make_prime_row(choices=list("479"), answer="D"),
            "does not name an option",
        ),
        (
            "a.jsonl",
            make_prime_row(choices=list("123"), answer=2),
            "an option's text, or its number",
        ),
        ("a.csv", "question,choices,answer\nWhich?,['4' '7'],A", "must list 2 to 26 options"),
    ],
)
def test_invalid_file_error_names_cause(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_questions(tmp_path / name)


@pytest.fixture
def score(cot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_score(data, replies, *options):
        (tmp_path / "data.jsonl").write_text(to_jsonl(*data))
        (tmp_path / "saved.jsonl").write_text(to_jsonl(*replies))
        return cot("score", "--data=data.jsonl", "--predictions=saved.jsonl", *options)[1]

    return run_score


MATH_ROWS = [
    {"question": "Diagonal?", "answer": "6\\sqrt{2}"},
    {"question": "Sides?", "answer": "4"},
]


def test_latex_answers_are_scored_as_math(score):
    output = score(
        MATH_ROWS, [{"completion": "$\\boxed{\\sqrt{72}}$"}, {"completion": "It has 4."}]
    )
    assert "(2/2" in output and "read as: math" in output and "    Q: Diagonal?\n    A:" in output
    assert "(0/2" in score(MATH_ROWS, [{"completion": "The answer is 6."}, {"completion": "4\\pi"}])


@pytest.mark.parametrize("key", ["q", "question_id"])
def test_shuffled_replies_are_matched_by_dataset_fields(score, key):
    data = [{"q": "a?", "question_id": 7, "gold": 1}, {"q": "b?", "question_id": 8, "gold": 2}]
    replies = [{key: row[key], "completion": row["gold"]} for row in reversed(data)]
    assert "(2/2" in score(data, replies, "--question-field=q", "--answer-field=gold")


def test_list_of_replies_is_scored_by_vote(score):
    replies = [{"code": ["6", "6\\sqrt2", "\\sqrt{72}"]}, {"code": ["4"]}]
    assert "--completion-field" in score(MATH_ROWS, replies)
    assert "(2/2" in score(MATH_ROWS, replies, "--completion-field=code")


class ParsedPage(HTMLParser):
    """Collects the text nodes of an HTML file by their enclosing tag."""

    def __init__(self, path):
        super().__init__()
        self.texts = {}
        self.feed(path.read_text())

    def handle_starttag(self, tag, _):
        self.texts.setdefault(tag, [])
        self.open_tag = tag

    def handle_endtag(self, _):
        self.open_tag = None

    def handle_data(self, text):
        self.texts.setdefault(getattr(self, "open_tag", None), []).append(text.strip())


def test_page_highlights_answers_and_lists_correct_replies_last(score, tmp_path):
    data = [{"question": f"<b>{n}</b>?", "answer": n} for n in (25, 2, 3)]
    replies = ["The answer is 40 - 15 = 25.", "<script>So 1,000</script>", "No idea."]
    assert "saved-replies.html" in score(data, [{"completion": text} for text in replies])
    page = ParsedPage(tmp_path / "saved-replies.html").texts
    assert page["span"] == ["no answer", "wrong", "right"]
    assert page["mark"][1:] == ["1,000", "25"]
    assert "script" not in page and "b" not in page


METHODS = ["direct", "zero-shot", "few-shot", "self-consistency", "cot-decoding"]


def test_score_reproduces_eval_results(cot, tmp_path):
    options = ["--model=worksheets", "--data=arithmetic", "--limit=30", "--temperature=1.5"]
    _, output = cot(
        "eval", *options, *(f"--method={method}" for method in METHODS), "--out", tmp_path
    )
    assert (
        "as a model sees it" in output
        and len(ParsedPage(tmp_path / "replies.html").texts["h2"]) == 5
    )
    for method, saved in json.loads((tmp_path / "summary.json").read_text())["methods"].items():
        files = ["--predictions", tmp_path / f"{method}.jsonl", "--page", tmp_path / "page.html"]
        for data in ([], ["--data=arithmetic"]):
            assert f"({saved['right']}/30" in cot("score", *files, *data)[1]


@pytest.fixture
def evaluate_local(cot, tmp_path):
    (tmp_path / "data.jsonl").write_text(to_jsonl(*MATH_ROWS))

    def run_eval(seed):
        save_random_model(tmp_path / "model", seed=seed)
        options = ["--data", tmp_path / "data.jsonl", "--max-tokens=8", "--method=plain"]
        return cot("eval", f"--model=hf:{tmp_path / 'model'}", *options, "--out", tmp_path / "out")

    return run_eval


def test_output_directory_rejects_different_weights_with_same_model_name(evaluate_local):
    assert evaluate_local(seed=0)[0] == 0
    status, output = evaluate_local(seed=1)
    assert status == 2 and "other weights" in output
    assert evaluate_local(seed=0)[0] == 0


def test_format_1_directory_resumes_only_with_same_weights(evaluate_local, tmp_path):
    evaluate_local(seed=0)
    path = tmp_path / "out/configuration.json"
    released = {**json.loads(path.read_text()), "format": 1, "data": "as it was read then"}
    for name in ("weights", "reasoning", "thinking"):
        del released[name]
    path.write_text(json.dumps(released))
    for seed, status in ((1, 2), (0, 0), (1, 2), (0, 0)):
        assert evaluate_local(seed)[0] == status
    database = sqlite3.connect(tmp_path / "out/traces.sqlite")
    assert database.execute("SELECT count(*) FROM traces").fetchone() == (2,)
