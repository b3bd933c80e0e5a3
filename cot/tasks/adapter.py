"""Gives the interface of `BaseTask` to a task that has only the members in docs/course.md."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from cot.answers import ONE_WORD, TINY
from cot.core import Example, Question, Task
from cot.errors import InputError
from cot.tasks.base import BaseTask, ParsedQuestion, format_task_name, get_examples

_MAX_QUESTION_COUNT = 300


def adapt_task(task: Task) -> BaseTask:
    return task if isinstance(task, BaseTask) else _AdaptedTask(task)


class _AdaptedTask(BaseTask):
    def __init__(self, task: Any) -> None:
        if not hasattr(task, "form"):
            raise InputError(f"{type(task).__name__} has no `form`; use model.generate")
        self.task = task
        self.seed = task.seed
        self.form = task.form
        if task.form.read is TINY.read and not self._has_multi_word_answers():
            self.form = replace(task.form, read=ONE_WORD.read)

        if not set(self.form.trigger.split()) <= set(task.vocabulary()):
            self.capabilities = frozenset({"direct", "plain"})
        endings = {"direct": self.form.cue, "scratchpad": self.form.trigger}
        self.default_methods = [
            method for method, ending in endings.items() if self._has_prompt_ending(ending)
        ] or ["plain"]

    @property
    def name(self) -> str:
        return format_task_name(self.task)

    def _has_prompt_ending(self, ending: str) -> bool:
        return bool(ending) and any(prompt.endswith(ending) for prompt, _ in self.examples())

    def _has_multi_word_answers(self) -> bool:
        """Several words after "=" are one answer, unless `truth` gives only the first of them."""
        for prompt, completion in self.examples():
            words = f"{prompt} {completion}".rpartition(" = ")[2].split()
            if len(words) > 1:
                return self._find_answer(self.extract_question(prompt)) != words[0]
        return False

    def _find_answer(self, question: str) -> Hashable | None:
        try:
            return self.with_answer(question).answer
        except Exception:  # not every training prompt is a question that `truth` accepts
            return None

    def vocabulary(self) -> Sequence[str]:
        return list(self.task.vocabulary())

    def examples(self) -> Sequence[Example]:
        return get_examples(self.task)

    def get_training_texts(self) -> set[str]:
        return {self.extract_question(prompt) for prompt, _ in self.examples()}

    def truth(self, question: str) -> Hashable:
        return self.task.truth(question) if hasattr(self.task, "truth") else super().truth(question)

    def get_test_questions(self) -> Sequence[Question]:
        """Use the task's `unseen()` or `test()`, or else another seed's unseen training prompts."""
        get_questions = getattr(self.task, "unseen", None) or getattr(self.task, "test", None)
        if get_questions:
            return [self.with_answer(question) for question in get_questions()]
        known = self.get_training_texts()
        other_task = _AdaptedTask(replace(self.task, seed=self.seed + 1))
        texts = dict.fromkeys(self.extract_question(prompt) for prompt, _ in other_task.examples())
        unseen = (Question(text, self._find_answer(text)) for text in texts if text not in known)
        answered = (question for question in unseen if question.answer is not None)
        return list(islice(answered, _MAX_QUESTION_COUNT))

    def get_training_questions(self) -> Sequence[Question]:
        return list(map(self.with_answer, getattr(self.task, "get_training_questions", list)()))

    def matches_question(self, words: Sequence[str]) -> bool:
        return True

    def split_question(self, text: str) -> list[str]:
        return text.split()

    def parse_question(self, words: Sequence[str]) -> ParsedQuestion:
        question = self.with_answer(self.match_vocabulary(words))
        return ParsedQuestion(question.text, question.answer)
