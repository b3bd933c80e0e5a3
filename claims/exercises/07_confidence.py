from itertools import pairwise, product
from statistics import fmean

from cot.grading import Exercise
from cot.methods import cot_decoding


def confidence(probs, answer_tokens):
    """Return CoT-decoding's confidence in a path.

    probs[i] lists the model's probabilities, in no particular order, for the path's token i.
    `answer_tokens` lists the positions i that spell the answer. The confidence is the mean, over
    those positions only, of the highest probability minus the second highest. With no answer
    tokens it is 0.

    >>> confidence([[0.5, 0.5, 0.0], [0.125, 0.75, 0.125]], [1])
    0.625
    """


def compute_margin(row):
    second, first = sorted(row)[-2:]
    return first - second


def solution(probs, answer_tokens):
    return cot_decoding.confidence([compute_margin(row) for row in probs], answer_tokens)


exercise = Exercise(confidence, solution)


def sample_case(rng, length, answer_length):
    """Return a path over a vocabulary of two to six words, and the positions of its answer."""
    vocabulary_size = rng.choice([2, 3, 4, 6])
    probs = []
    for _ in range(length):
        cuts = [0, *sorted(rng.sample(range(1, 1000), vocabulary_size - 1)), 1000]
        probs.append([(end - start) / 1000 for start, end in pairwise(cuts)])
    answer_tokens = sorted(rng.sample(range(length), answer_length))
    return [probs, answer_tokens]


@exercise.check(points=2)
def check_one_token(student, rng):
    """An answer of one token."""
    tied = [[0.4, 0.2, 0.4]]
    certain = [[0.0, 1.0, 0.0, 0.0]]
    cases = [[tied, [0]], [certain, [0]], [[[0.1, 0.2, 0.3, 0.4]], [0]], [[[0.9, 0.1]], [0]]]
    for length in (1, 2, 3, 5):
        cases += [sample_case(rng, length, answer_length=1) for _ in range(4)]
    exercise.compare(student, cases)


@exercise.check(points=2)
def check_several_tokens(student, rng):
    """An answer of several tokens."""
    same_row = [0.7, 0.3]
    cases = [[[same_row, same_row, [0.5, 0.5], [1.0, 0.0]], [0, 1, 2, 3]]]
    for length, answer_length in product((3, 6), (2, 3)):
        cases += [sample_case(rng, length, answer_length) for _ in range(3)]
    exercise.compare(student, cases)


@exercise.check(points=1)
def check_no_answer(student, rng):
    """A path with no answer."""
    unanswered = sample_case(rng, length=2, answer_length=0)
    answered = sample_case(rng, length=2, answer_length=1)  # so that `return 0` earns nothing
    exercise.compare(student, [unanswered, answered])


@exercise.misconception
def average_whole_path(probs, answer_tokens):
    """This averages over the whole path; only the answer's tokens count."""
    return fmean(compute_margin(row) for row in probs)


@exercise.misconception
def use_top_probability(probs, answer_tokens):
    """This takes the highest probability; confidence is its lead over the second highest."""
    return fmean(max(probs[i]) for i in answer_tokens)


@exercise.misconception
def sum_margins(probs, answer_tokens):
    """This sums the gaps, which favours long answers; take their mean."""
    return float(sum(compute_margin(probs[i]) for i in answer_tokens))
