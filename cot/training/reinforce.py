"""Reinforcement learning by policy gradient, with a reward for the final answer alone.

The model samples several replies to each question, and a correct answer has reward 1. A reply's
advantage is its reward minus the mean reward for that question:

>>> compute_advantages(np.array([[1, 0, 0, 0], [1, 1, 1, 1]])).tolist()
[[0.75, -0.25, -0.25, -0.25], [0.0, 0.0, 0.0, 0.0]]

The ordinary training step then runs on the model's own replies, with each loss multiplied by its
advantage. That raises the probability of the better replies, and lowers that of the worse ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cot.core import Decoding, Example, Prompt, Question, Trace
from cot.errors import InputError
from cot.models.engine import TransformerEngine
from cot.tasks.adapter import adapt_task
from cot.tasks.base import BaseTask
from cot.training.packing import Corpus
from cot.training.recipe import Evaluation, Recipe, list_field_names
from cot.training.step import Batch


def compute_advantages(rewards: NDArray[Any]) -> NDArray[np.float32]:
    """`rewards` has a row for each question, and a column for each reply."""
    advantages = rewards - rewards.mean(axis=1, keepdims=True)
    return np.asarray(advantages, np.float32)


@dataclass(frozen=True)
class Reinforcement(Recipe):
    start: Recipe = field(kw_only=True)  # the recipe whose trained weights initialize this one
    questions: int = 32  # in each step
    samples: int = 8  # replies to each question
    shuffled: bool = False  # for a control: permute each question's rewards among its replies

    @cached_property
    def _adapted_task(self) -> BaseTask:
        return adapt_task(self.task)

    def iterate_batches(self, model: TransformerEngine, first_step: int = 0) -> Iterator[Batch]:
        candidates = self._adapted_task.get_training_questions()
        if not candidates:
            raise InputError(f"the task of {self.name} needs a method get_training_questions()")
        for step in count(first_step):
            rng = np.random.default_rng([self.task.seed, step])
            indices = rng.choice(len(candidates), self.questions).tolist()
            questions = [candidates[i] for i in indices]
            seed = int(rng.integers(2**32))
            traces, rewards = self._sample_rollouts(model, questions, self.samples, seed)
            if self.shuffled:
                rewards = rng.permuted(rewards, axis=1)
            replies = [Example(trace.prompt.text, trace.text) for trace in traces]
            corpus = Corpus(replies, model.tokenizer, self.config.window)
            rows = [[i] for i in range(len(replies))]
            yield corpus.make_batch(rows, compute_advantages(rewards).ravel())

    def evaluate_held_out(self, model: TransformerEngine) -> Evaluation:
        questions = self._adapted_task.get_test_questions()
        traces, rewards = self._sample_rollouts(model, questions, sample_count=1, seed=0)
        lengths = [len(trace.tokens) for trace in traces]
        return {"right": rewards.ravel().tolist(), "tokens": lengths}

    def _sample_rollouts(
        self, model: TransformerEngine, questions: Sequence[Question], sample_count: int, seed: int
    ) -> tuple[list[Trace], NDArray[np.int64]]:
        """Return the replies as a flat list, and their rewards [questions, sample_count]."""
        form = self._adapted_task.form
        prompts = [Prompt(form.question.format(question.text)) for question in questions]
        prompt_length = max(len(prompt.text.split()) for prompt in prompts)
        max_tokens = min(form.max_tokens, self.config.window - prompt_length - 1)  # 1 for <end>
        decoding = Decoding(sample_count, temperature=1.0, max_tokens=max_tokens, seed=seed)
        groups = model.generate(prompts, decoding)
        rewards = np.zeros((len(questions), sample_count), np.int64)
        for i, question in enumerate(questions):
            rewards[i] = [form.answer(trace) == question.answer for trace in groups[i]]
        return [trace for group in groups for trace in group], rewards

    def with_changes(self, **changes: Any) -> Self:
        """A change to the task or the config also applies to `start`."""
        changed = super().with_changes(**changes)
        shared_names = {"task", "config", *list_field_names(self.start.task, self.config)}
        start_changes = {name: value for name, value in changes.items() if name in shared_names}
        return replace(changed, start=changed.start.with_changes(**start_changes))
