"""The held-out accuracy of a model during training, as rows of bars in the terminal."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from cot.core import Model, Question, grade_results
from cot.errors import InputError
from cot.methods.base import Context, Method, Settings
from cot.methods.registry import get_methods
from cot.stats import Figure, rate
from cot.tasks.adapter import adapt_task

_ROW_COUNT = 13
_QUESTION_COUNT = 200  # for each row
_BAR_WIDTH = 25  # characters, at 100%


class LiveChart:
    """A callback for each training step. It draws a bar for each of the task's default methods."""

    def __init__(self, recipe: Any) -> None:
        self.step_count = recipe.steps
        self.questions: Sequence[Question] = []
        self.methods: list[Method] = []
        with suppress(InputError):  # a task with no `form` can be trained, but not asked
            task = adapt_task(recipe.task)
            self.dataset = task.to_dataset(task.get_test_questions())
            if self.dataset.test and not self.dataset.is_search:
                self.questions = self.dataset.test
                self.methods = get_methods(task.default_methods[::-1], self.dataset)
        if self.methods:
            print(f"Accuracy on {len(self.questions[:_QUESTION_COUNT])} unseen questions:")
            labels = "".join(method.name.ljust(_BAR_WIDTH + 10) for method in self.methods)
            print(f"  step  {labels.rstrip()}")

    def measure_accuracy(self, model: Model, limit: int | None = None) -> dict[str, Figure]:
        questions = self.questions[:limit]
        accuracies = {}
        for method in self.methods:
            solve = method.create_solver(Context(model, self.dataset, Settings()))
            results = solve([question.text for question in questions])
            accuracies[method.name] = rate(grade_results(results, questions))
        return accuracies

    def __call__(self, step: int, model: Model) -> None:
        is_due = step * _ROW_COUNT % self.step_count < _ROW_COUNT  # evenly spaced, up to the last
        if is_due and self.methods:
            row = f"{step:6}"
            for accuracy in self.measure_accuracy(model, _QUESTION_COUNT).values():
                bar = "#" * round(_BAR_WIDTH * accuracy.value)
                row += f"  |{bar:{_BAR_WIDTH}}|{accuracy.value:6.0%}"
            tqdm.write(row)  # above the progress bar
