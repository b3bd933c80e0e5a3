"""Active-Prompt: select the questions to annotate. Diao et al. 2023, arXiv 2302.12246.

Annotation is expensive, so select the questions whose sampled answers vary the most:

>>> compute_disagreement([7, 7, 7, 7]), compute_disagreement([7, 3, 7, 5])
(0.25, 0.75)
>>> compute_variance([7, 7, 7, 7]), compute_variance([7, 3, 7, 5])
(0.0, 2.75)
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from fractions import Fraction
from math import inf, log
from statistics import pvariance

from cot.core import Decoding, Format, Model, Prompt, Questions, get_question_texts
from cot.errors import InputError
from cot.methods.prompting import scratchpad
from cot.methods.self_consistency import self_consistency
from cot.methods.tree import keep_best

Answers = Sequence[Hashable | None]  # None is a reply from which no answer was extracted


def compute_disagreement(answers: Answers) -> float:
    """Return the fraction of distinct answers. Each None counts as distinct."""
    distinct = len(set(answers) - {None}) + answers.count(None)
    return distinct / len(answers)


def compute_entropy(answers: Answers) -> float:
    """Return the entropy of the answers in nats. Each None counts as distinct."""
    counts = Counter(answer for answer in answers if answer is not None)
    probabilities = [count / len(answers) for count in counts.values()]
    probabilities += [1 / len(answers)] * answers.count(None)
    return -sum(p * log(p) for p in probabilities)


def compute_variance(answers: Answers) -> float:
    """Return the variance of numeric answers, or infinity if all are None."""
    try:
        numbers = [Fraction(str(answer)) for answer in answers if answer is not None]
    except ValueError as error:
        message = f"variance needs numeric answers ({error}); use disagreement or entropy"
        raise InputError(message) from None
    return float(pvariance(numbers)) if numbers else inf


_SAMPLED_MEASURES = {
    "disagreement": compute_disagreement,
    "entropy": compute_entropy,
    "variance": compute_variance,
}
MEASURE_NAMES = (*_SAMPLED_MEASURES, "self-confidence")

_RATINGS = {"very confident": 0, "confident": 1, "not confident": 2, "wrong answer": 3}
_DEFAULT_RATING = 1.5  # the midpoint, for a review that contains none of the _RATINGS
_REVIEW = "Question: {}\nProposed solution:{}\n\nHow sure is this solution? Reply with one of: {}."


def query_self_confidence(model: Model, questions: Questions, form: Format) -> list[float]:
    """Generate a reply to each question, and prompt the model to rate its uncertainty about it."""
    texts = get_question_texts(questions)
    prompts = []
    for text, result in zip(texts, scratchpad(model, texts, form), strict=True):
        prompts.append(Prompt(_REVIEW.format(text, result.traces[0].reply, ", ".join(_RATINGS))))
    ratings = []
    for (review,) in model.generate(prompts, Decoding(max_tokens=16)):
        match = re.search("|".join(_RATINGS), review.visible.lower())
        ratings.append(_RATINGS[match[0]] if match else _DEFAULT_RATING)
    return ratings


def estimate_uncertainty(
    model: Model,
    questions: Questions,
    form: Format,
    measure: str = "disagreement",
    k: int = 10,
    seed: int = 0,
) -> list[float]:
    """Return the uncertainty of each question. All measures but self-confidence use `k` samples."""
    if measure not in MEASURE_NAMES:
        raise InputError(f"unknown measure {measure!r}; use one of: {', '.join(MEASURE_NAMES)}")
    if measure == "self-confidence":
        return query_self_confidence(model, questions, form)
    uncertainties = []
    for result in self_consistency(model, questions, form, n=k, temperature=0.7, seed=seed):
        answers = [form.answer(trace) for trace in result.traces]
        uncertainties.append(_SAMPLED_MEASURES[measure](answers))
    return uncertainties


def active_prompt(
    model: Model,
    questions: Questions,
    form: Format,
    n: int = 8,
    measure: str = "disagreement",
    seed: int = 0,
) -> list[str]:
    """Return the texts of the `n` most uncertain questions, in descending order of uncertainty."""
    texts = get_question_texts(questions)
    return keep_best(texts, estimate_uncertainty(model, texts, form, measure, seed=seed), n)
