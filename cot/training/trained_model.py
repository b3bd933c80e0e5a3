"""A tiny model with its task, as `cot.load`, `cot.train` and the `trained` fixture return it.

>>> import cot
>>> from cot.methods.prompting import direct
>>> two_hop = cot.load("two-hop")
>>> (result,) = two_hop.ask(direct, "Ada birthplace")
>>> result.answer == two_hop.task.truth("Ada birthplace")
True
>>> two_hop.model.network(two_hop.encode("Ada birthplace =")).shape
torch.Size([1, 3, 312])
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from cot.answers import ONE_WORD, TINY
from cot.core import (
    GREEDY,
    Decoding,
    Format,
    Prompt,
    Questions,
    Result,
    Trace,
    get_question_texts,
    grade_results,
    to_question_list,
)
from cot.errors import InputError
from cot.models.engine import TransformerEngine
from cot.tasks.adapter import adapt_task
from cot.tasks.base import BaseTask
from cot.training.recipe import Evaluation, Recipe

MethodFunction = Callable[..., list[Result]]  # called as method(model, questions, form, ...)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    recipe: Recipe
    model: TransformerEngine = field(repr=False)
    # The loss at each training step. It is empty for a checkpoint that did not record it.
    curve: Sequence[float] = field(default=(), repr=False)
    # By step, the results of `recipe.evaluate_held_out` during training.
    evaluations: Mapping[int, Evaluation] = field(default_factory=dict, repr=False)

    @property
    def task(self) -> Any:
        return self.recipe.task

    @cached_property
    def _adapted_task(self) -> BaseTask:
        return adapt_task(self.task)

    def ask(
        self, method: MethodFunction, questions: Questions, *args: Any, **kwargs: Any
    ) -> list[Result]:
        """Run `method` on the questions. Further arguments are passed to it."""
        return self._run_method(method, questions, self._adapted_task.form, *args, **kwargs)

    def right(
        self, method: MethodFunction, questions: Questions, *args: Any, **kwargs: Any
    ) -> list[bool]:
        """Like `ask`, but return whether each answer is correct."""
        _check_method(method)
        answered = list(map(self._adapted_task.with_answer, to_question_list(questions)))
        form = self._adapted_task.form
        # With no `truth`, only the expected answers show whether an answer is one word.
        is_one_word = all(" " not in str(question.answer) for question in answered)
        if is_one_word and form.read is TINY.read and not hasattr(self.task, "truth"):
            form = replace(form, read=ONE_WORD.read)
        return grade_results(self._run_method(method, answered, form, *args, **kwargs), answered)

    def _run_method(
        self,
        method: MethodFunction,
        questions: Questions,
        form: Format,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> list[Result]:
        _check_method(method)
        if "direct" not in self._adapted_task.capabilities:
            raise InputError(f"{self.recipe.name} has no `form`: a search solves its task")
        texts = get_question_texts(questions)
        added_by_method = form.cue.split() + form.trigger.split()
        for text in texts:
            if not text.strip() or text.split()[-1] in added_by_method:
                raise InputError(f"ask the question alone, as the method formats it; got {text!r}")
        return method(self.model, texts, form, *args, **kwargs)

    def generate(self, prompts: Sequence[Prompt], decoding: Decoding = GREEDY) -> list[list[Trace]]:
        """Implement `Model`, so that a method accepts this object too."""
        return self.model.generate(prompts, decoding)

    def encode(self, text: str) -> Tensor:
        """Return the text's token ids [1, T], on the model's device."""
        return torch.tensor([self.model.tokenizer.encode(text)], device=self.model.device)


def _check_method(method: object) -> None:
    if not callable(method):
        raise InputError("the first argument is a method, such as cot.methods.prompting.scratchpad")
