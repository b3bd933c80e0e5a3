"""Shared by the exercises that run or train the lecture's models.

Student code only returns data from the sandbox. Training runs in the grader, always on the
lecture's task and seed, so `cot check` agrees with the grader up to floating-point differences.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import combinations
from threading import RLock

import cot
from cot.core import Example
from cot.errors import InputError, WrongAnswerError
from cot.grading.exercise import format_value
from cot.places import LECTURE
from cot.tasks.two_hop import TwoHop
from cot.vocabulary import Vocabulary
lazy from cot.training.trained_model import TrainedModel
lazy from cot.training.trainer import Trainer

MODEL_LOCK = RLock()  # submissions are graded in several threads, and torch's settings are global
TASK = TwoHop()
MAX_EXAMPLE_TOKENS = 15  # with the end token, an example must fit the model's context window


@cache
def load_lecture_model(recipe_name):
    """Load the lecture's model, even if the current course has another recipe of that name."""
    with MODEL_LOCK:
        return cot.load(recipe_name, course=LECTURE)


def shuffle_facts(rng):
    facts = [[name, relation, answer] for (name, relation), answer in TASK.facts.items()]
    return rng.sample(facts, len(facts))


def parse_examples(result, call, max_count):
    """Convert the student's `result` to training examples, or raise `WrongAnswerError`."""
    if not isinstance(result, list) or not 1 <= len(result) <= max_count:
        actual = f"{len(result)} examples" if isinstance(result, list) else format_value(result)
        raise WrongAnswerError(call, f"a list of 1 to {max_count} examples", actual)
    vocabulary = Vocabulary(TASK.vocabulary())
    examples = []
    for pair in result:
        is_pair = isinstance(pair, list) and len(pair) == 2
        if not is_pair or not all(isinstance(text, str) and text.strip() for text in pair):
            raise WrongAnswerError(call, "each example as a pair of strings", format_value(pair))
        example = Example(*(" ".join(text.removesuffix("<end>").split()) for text in pair))
        try:
            tokens = vocabulary.encode(" ".join(example))
        except InputError as error:
            raise WrongAnswerError(call, "words of the model's vocabulary", str(error)) from None
        if len(tokens) > MAX_EXAMPLE_TOKENS or not all(example):
            expected = f"two strings of at most {MAX_EXAMPLE_TOKENS} words in total"
            raise WrongAnswerError(call, expected, format_value(pair))
        examples.append(example)
    return examples


def find_mentioned_questions(examples):
    """Return the two-hop questions whose three words are a subsequence of an example."""
    questions = [
        *TASK.make_questions(TASK.combinations.shown),
        *TASK.unseen(),
        *TASK.get_leader_questions(),
    ]
    question_texts = {question.text for question in questions}
    mentioned = set()
    for example in examples:
        triples = combinations(" ".join(example).split(), 3)
        mentioned |= question_texts.intersection(map(" ".join, triples))
    return mentioned


@dataclass(frozen=True)
class CustomExamplesTask(TwoHop):
    custom_examples: tuple[Example, ...] = ()

    def examples(self):
        return list(self.custom_examples)


def train_model(examples):
    """Train the recipe "two-hop" from scratch on `examples`, whose order does not matter."""
    with MODEL_LOCK:
        return _train_with_cache(tuple(sorted(examples)))


@lru_cache(maxsize=8)  # correct solutions often return the same examples
def _train_with_cache(examples):
    task = CustomExamplesTask(custom_examples=examples)
    recipe = replace(LECTURE.load_own_recipes()["two-hop"], task=task)
    trainer = Trainer(recipe)
    for _ in trainer.run():
        pass
    return TrainedModel(recipe, trainer.model)


def check_thresholds(call, accuracy, thresholds, bars):
    """Award a point for each threshold that `accuracy` reaches. Return `bars` if it reaches all."""
    reached_count = sum(accuracy.value >= threshold for threshold in thresholds)
    if reached_count < len(thresholds):
        expected = f"{thresholds[reached_count]:.0%} accuracy for the next point"
        raise WrongAnswerError(call, expected, accuracy.quoted, earned=reached_count, bars=bars)
    return bars
