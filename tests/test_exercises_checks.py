"""The exercises' checks: correct solutions pass, and typical mistakes get their diagnosis."""

# ruff: noqa: E501  (the tables have one row per line)

import inspect
import runpy
import sys
from pathlib import Path

import pytest
from grading import (
    PLAIN_SOLUTION,
    SOLUTIONS,
)

from cot.grading.exercise import load_exercises, make_local_runner
from cot.grading.grader import run_checks
from cot.grading.similarity import is_copied, normalize_body, normalize_source
from cot.grading.solution import find_solution
from cot.grading.submissions import add_sibling_modules
from cot.places import CLAIMS
from cot.storage.wheel import create_zip

EXERCISES = {exercise.name: exercise for exercise in load_exercises()}


def check_source(source, name, seed=0):
    exec(source, namespace := {})
    return list(run_checks(EXERCISES[name], make_local_runner(namespace[name]), seed))


@pytest.mark.parametrize("file", ["plain.py", "arrays.py", "loops.py"])
@pytest.mark.parametrize("name", EXERCISES)
def test_correct_solutions_pass_all_checks_on_several_seeds(name, file):
    for seed in range(4):
        results = check_source((SOLUTIONS / file).read_text(), name, seed)
        assert [result.feedback for result in results if not result.earned] == []


TYPICAL_MISTAKES = [  # (exercise, code in plain.py, its replacement, expected diagnosis)
    ("plurality", "max(votes, key=votes.count) if votes else None", "next((v for v in votes if 2 * votes.count(v) > len(votes)), None)", "more than half"),
    ("plurality", " if a is not None]", "]", "lets None vote"),
    ("plurality", "if a is not None]", "if a]", "drops the answer 0"),
    ("plurality", "max(votes, key", "max(sorted(votes), key", "sorts first"),
    ("vote_accuracy", "probability / counts.count(counts[0])", "probability * (2 * counts[0] > n)", "more than half"),
    ("vote_accuracy", "probability / counts.count(counts[0])", "probability", "tie as a win"),
    ("vote_accuracy", "min(remaining, counts[0])", "min(remaining, counts[0] - 1)", "tie as a loss"),
    ("sample", ") / temperature)", "))", "ignores the temperature"),
    ("sample", ") / temperature)", ") * temperature)", "multiplies"),
    ("sample", "temperature == 0", "temperature >= 0", "always takes"),
    ("sample", "random.Random(seed).choices", "random.choices", "does not use the seed"),
    ("split", "return shown, distinct - shown", "random.Random(seed).shuffle(c := list(combinations)); k = round(share * len(c)); return c[:k], c[k:]", "with its repeats"),
    ("split", "random.Random(seed).sample(sorted", "random.sample(sorted", "does not use the seed"),
    ("split", "return shown, distinct - shown", "return combinations[: len(shown)], combinations[len(shown) : len(distinct)]", "does not shuffle"),
    ("split", "return shown, distinct - shown", "return distinct - shown, shown", "to the unseen side"),
    ("scratchpad_example", "i >= 3", "i >= 4", "one place late"),
    ("scratchpad_example", "i >= 3", "1", "on the question too"),
    ("scratchpad_example", "i >= 3", "3 <= i < 7", "never learn to stop"),
    ("scratchpad_example", "text[:-1], text[1:]", "text, text", "next token"),
    ("prefill", '" <think> " + bridge', '" <think>"', "never shows the bridge"),
    ("prefill", '.split("=")[1].strip()', "", "whole continuation"),
    ("prefill", '.split("=")[1]', ".split()[0]", "first word"),
    ("confidence", "for i in answer_tokens", "for i in range(len(probs))", "whole path"),
    ("confidence", " - sorted(probs[i])[-2]", "", "highest probability"),
    ("confidence", " / len(gaps)", "", "sums the gaps"),
    ("keep_best", ", reverse=True)", ")", "lowest values"),
    ("keep_best", " key=lambda pair: pair[0],", "", "names break a tie"),
    ("keep_best", ", reverse=True)", ")[::-1]", "then reverses"),
    ("reduce", 'sep - 1 - stack[:sep][::-1].index("[CALL]")', 'stack.index("[CALL]")', "first [CALL]"),
    ("reduce", "sep - 1 - stack[:sep][::-1]", "len(stack) - 1 - stack[::-1]", "tail call"),
    ("reduce", " + stack[sep + 1 :]", "", "erases the answer"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "original", "replacement", "diagnosis"),
    TYPICAL_MISTAKES,
    ids=[f"{name}: {diagnosis}" for name, _, _, diagnosis in TYPICAL_MISTAKES],
)
def test_typical_mistakes_are_diagnosed(name, original, replacement, diagnosis):
    assert PLAIN_SOLUTION.count(original) == 1
    results = check_source(PLAIN_SOLUTION.replace(original, replacement), name)
    assert any(diagnosis in result.misconception and not result.earned for result in results)


@pytest.mark.parametrize(
    "expression",
    ["None", "0", "'a'", "[]", "[[], []]", "{}", "[[[1]], 2.5]", "[{}] * 5000", "10**400", "1 / 0"],
)
@pytest.mark.parametrize("name", EXERCISES)
def test_constant_function_scores_zero_without_grader_error(name, expression):
    assert (
        sum(result.earned for result in check_source(f"def {name}(*a): return {expression}", name))
        == 0
    )


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        ("split", "random.Random(seed).sample(sorted(distinct), round(share * len(distinct)))", "list(dict.fromkeys(random.Random(seed).sample(combinations, len(combinations))))[: round(share * len(distinct))]"),
        ("prefill", 'question + " <think> " + bridge).split("=")[1]', 'f"{bridge} {question.split()[2]} =")'),
        ("sample", "weights, k=n)", "[round(w / sum(weights), 2) for w in weights], k=n)"),
        ("sample", "weights, k=n)", "[w * (w >= sorted(weights)[-50:][0]) for w in weights], k=n)"),
        ("sample", "random.Random(seed).choices", "random.Random(seed if temperature == 1 else None).choices"),
        ("vote_accuracy", "    if n < 1 or", "    if n == 1 and probs and abs(sum(probs) - 1) < 1e-6: return probs[0]\n    if n < 1 or"),
        ("keep_best", "key=lambda pair: pair[0],", "key=lambda pair: (pair[0], -states.index(pair[1])),"),
    ],
)  # fmt: skip
def test_subtle_mistakes_lose_points(name, original, replacement):
    assert PLAIN_SOLUTION.count(original) == 1
    assert any(
        result.feedback
        for result in check_source(PLAIN_SOLUTION.replace(original, replacement), name)
    )


def test_split_must_not_depend_on_hash_seed(grade):
    by_digest = "key=lambda c: __import__('zlib').crc32(c.encode())"
    files = {
        "set.py": PLAIN_SOLUTION.replace("sorted(distinct)", "list(distinct)"),
        "digest.py": PLAIN_SOLUTION.replace("sorted(distinct)", f"sorted(distinct, {by_digest})"),
    }
    rows = grade(files, "--exercise", "split")
    assert (rows["set"]["score"], rows["digest"]["score"]) == ("3", "5")
    assert "the order of a set" in grade.read_feedback("set")


def test_callback_accepts_keyword_arguments(grade):
    files = {"a.py": PLAIN_SOLUTION.replace("generate(question", "generate(text=question")}
    assert grade(files, "--exercise", "prefill")["a"]["score"] == "5"


def test_feedback_shows_shortest_failing_case():
    results = check_source(PLAIN_SOLUTION.replace("if a is not None]", "if a]"), "plurality")
    (feedback,) = [result.feedback for result in results if result.check.startswith("None")]
    assert feedback.startswith("plurality([0])\n  expected: 0\n  got:      None\nThis drops")


def test_pytest_runs_checks_on_handout_and_solution(pytester, cot):
    cot("handout", pytester.path)

    def count_outcomes(*options):
        arguments = [CLAIMS / "exercises", "-p", "no:cacheprovider", *options]
        return pytester.runpytest_subprocess(*arguments).parseoutcomes()

    assert count_outcomes() == {"passed": len(EXERCISES)}
    assert count_outcomes("--solution", "solution.py") == {"failed": len(EXERCISES)}
    Path("solution.py").write_text(PLAIN_SOLUTION + "from cot.voting import plurality\n")
    assert count_outcomes("--solution", "solution.py") == {
        "passed": len(EXERCISES) - 1,
        "failed": 1,
    }
    assert "has changes that would be lost" in cot("handout", pytester.path)[1]


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("pass", "`return` missing"),
        ("raise NotImplementedError", "Not finished"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_every_check_gives_hint_for_beginner_mistake(body, hint):
    results = check_source(f"def plurality(answers): {body}", "plurality")
    assert all(hint in result.feedback for result in results)


@pytest.mark.parametrize(
    ("command_line", "status", "expected"),
    [
        ("solution.py --exercise plurality reduce", 0, "solution.py: 10 of 10 points"),
        ("--solution work.zip -k plurality", 0, "work.zip: 5 of 5 points"),
        ("--solution test_mine.py -k plurality", 0, "test_mine.py: 5 of 5 points"),
        ("--solution nested.py -k plurality", 0, "nested.py: 5 of 5 points"),
        ("--solution -k plurality", 2, "--solution takes one student's"),
        ("-k vote solution.py", 0, "solution.py: 5 of 5 points"),
        ("--solution solution.py -k pluralty", 4, "there are: plurality"),
        ("--solution solution.py --exercise pluralty", 4, "nearest known: plurality"),
        ("--solution nothing.py", 4, "there is no file"),
    ],
)
def test_check_command_line_forms(pytester, command_line, status, expected):
    Path("solution.py").write_text(PLAIN_SOLUTION)
    Path("test_mine.py").write_text(PLAIN_SOLUTION)
    Path("nested.py").write_text("from mine.week.one import *")
    Path("mine/week").mkdir(parents=True)
    Path("mine/week/one.py").write_text(PLAIN_SOLUTION)
    Path("work.zip").write_bytes(create_zip({"solution.py": PLAIN_SOLUTION.encode()}))
    result = pytester.run(sys.executable, "-m", "cot", "check", *command_line.split())
    output = result.stdout.str() + result.stderr.str()
    assert result.ret == status and expected in output and "Warning" not in output


def test_partial_handout_names_its_exercises_in_check_command(cot, tmp_path):
    cot("handout", tmp_path, "--exercise", "plurality", "reduce")
    handout = (tmp_path / "solution.py").read_text()
    assert "cot check solution.py --exercise plurality reduce\n" in handout


def test_handout_loads_each_exercise_once(cot, tmp_path, monkeypatch):
    loaded = []
    run_path = runpy.run_path
    monkeypatch.setattr(runpy, "run_path", lambda file: loaded.append(file) or run_path(file))
    cot("handout", tmp_path)
    assert len(loaded) == len(set(loaded)) >= len(EXERCISES)


def test_sibling_modules_match_grader_and_skip_unrelated_directories(tmp_path):
    used = {
        "solution.py": b"import helper, a.b.c.d.e.deep",
        "helper.py": b"from shared import tool",
        "shared/tool.py": b"",
        "a/b/c/d/e/deep.py": b"# f, venv",
    }
    rejected = {"a/b/c/d/e/f/too_deep.py": b"", "not-a-module.py": b""}
    unrelated = {".venv/lib/x.py": b"", "venv/x.py": b"", "projects/other/x.py": b""}
    for name, content in (used | rejected | unrelated).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    main_only = find_solution({"solution.py": used["solution.py"]}, ["plurality"])
    assert add_sibling_modules(main_only, tmp_path / "solution.py").files == used
    assert find_solution(used | rejected, ["plurality"]).files == used


@pytest.mark.parametrize("name", EXERCISES)
def test_copy_detection_flags_only_reference_solution(name):
    reference = EXERCISES[name].solution
    if normalize_body(reference):  # a single statement is never flagged
        assert is_copied(reference, normalize_source(PLAIN_SOLUTION + inspect.getsource(reference)))
    for file in ("plain.py", "arrays.py", "loops.py"):
        assert not is_copied(reference, normalize_source((SOLUTIONS / file).read_text()))
