"""Tasks with only the members that docs/course.md lists."""

import runpy

import pytest

from cot import load
from cot.core import Question
from cot.errors import InputError
from cot.methods.prompting import direct
from cot.tasks.adapter import adapt_task

RECIPES_SOURCE = """
from dataclasses import dataclass, replace
from random import Random

from cot.answers import ONE_WORD, TINY
from cot.core import Example
from cot.tasks import held_out
from cot.training.recipe import Recipe
from cot.transformer import ModelConfig


@dataclass(frozen=True)
class SwapDigits:
    seed: int = 0
    form = TINY

    def vocabulary(self):
        return ["=", "done", *"0123456789"]

    def truth(self, question):
        return " ".join(reversed(question.split()))

    def format_reply(self, question):
        return self.truth(question)

    def examples(self):
        rng = Random(self.seed)
        texts = [" ".join(rng.choices("0123456789", k=3)) for _ in range(3000)]
        kept = [text for text in texts if not held_out(text, self.seed)]
        return [Example(f"{text} =", self.format_reply(text)) for text in kept]


class LastDigit(SwapDigits):
    def truth(self, question):
        return int(question.split()[-1])

    def format_reply(self, question):
        return f"{self.truth(question)} done"


def read_integer(reply):
    answer = ONE_WORD.read(reply)
    return answer and answer._replace(value=int(answer.value))


class IntegerAnswer(LastDigit):
    form = replace(TINY, read=read_integer)


CONFIG = ModelConfig(width=32, window=8)
RECIPES = [
    Recipe("swap", SwapDigits(), CONFIG, steps=100, batch_tokens=256),
    Recipe("last", LastDigit(), CONFIG, steps=100, batch_tokens=256),
    Recipe("integer", IntegerAnswer(), CONFIG, steps=100, batch_tokens=256),
]
"""


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    path = tmp_path / "claims/recipes.py"
    path.parent.mkdir()
    path.write_text(RECIPES_SOURCE)
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(str(path))["RECIPES"]


def test_a_multi_word_answer_is_correct_through_every_interface(recipes, cot):
    swap = load("swap")
    assert swap.right(direct, ["1 2 3", Question("4 5 6", "6 5 4")]) == [True, True]
    assert swap.right(direct, Question("1 2 3", "3")) == [False]
    assert direct(swap.model, ["1 2 3"], swap.task.form)[0].answer == "3 2 1"
    assert "direct 3 2 1 right" in " ".join(cot("ask", "--recipe=swap", "1 2 3")[1].split())
    status, output = cot("eval", "--model=swap", "--data=swap-digits", "--method=direct")
    assert status == 0 and "100.0%" in output


def test_text_after_a_one_word_answer_is_ignored(recipes):
    last = load("last")
    (result,) = last.ask(direct, "1 2 3")
    assert result.traces[0].reply == " = 3 done"
    assert last.right(direct, "1 2 3") == [True]


def test_a_task_with_one_word_answers_ignores_a_models_extra_words(recipes):
    class PlainLastDigit(type(recipes[1].task)):
        def format_reply(self, question):
            return str(self.truth(question))

    assert adapt_task(PlainLastDigit()).form.read(" = 3 1 2").value == "3"
    assert adapt_task(recipes[0].task).form.read(" = 3 1 2").value == "3 1 2"


def test_text_after_a_one_word_answer_is_ignored_without_truth(recipes):
    last = load(recipes[1])
    del type(last.task).truth, type(last.task).__base__.truth
    assert last.right(direct, Question("1 2 3", 3)) == [True]


def test_a_custom_extractor_with_integer_answers_scores_alike_in_every_command(recipes, cot):
    output = cot("ask", "--recipe=integer", "1 2 0", "--vote=3")[1]
    assert "direct 0 right" in " ".join(output.split()) and "0 x3" in output
    eval_output = cot("eval", "--model=integer", "--data=integer", "--method=direct", "--out=run")[
        1
    ]
    score_output = cot("score", "--predictions=run/direct.jsonl")[1]
    assert "100.0%" in eval_output and "100.0%" in score_output
    assert 0 in {question.answer for question in adapt_task(recipes[2].task).get_test_questions()}


def test_derived_test_questions_are_not_in_the_training_set(recipes):
    task = recipes[0].task
    questions = adapt_task(task).get_test_questions()
    prompts = {example.prompt for example in task.examples()}
    assert len(questions) > 100
    assert all(f"{text} =" not in prompts and answer == text[::-1] for text, answer, _ in questions)


def test_a_method_that_needs_an_unknown_trigger_is_rejected(recipes, cot):
    status, output = cot("ask", "--recipe=swap", "1 2 3", "--method=scratchpad")
    assert status == 2 and "use: plain, direct" in output


def test_a_task_without_a_format_is_rejected(recipes):
    task = recipes[0].task
    del type(task).form
    with pytest.raises(InputError, match="SwapDigits has no `form`"):
        adapt_task(task)
