"""A correct sampler fails this exercise less than once in a million seeds."""

from collections import Counter
from itertools import product
from math import exp, log, sqrt

from cot.errors import WrongAnswerError
from cot.grading import Exercise


def sample(logits, temperature, n, seed):
    """Return n token indices, drawn independently from softmax(logits / temperature).

    `logits` is a list of numbers, which may be large. At temperature 0, always take the likeliest
    token. Use any generator that you like, seeded with `seed`.

    >>> sample([0.0, 2.0, 1.0], 0, 3, seed=1)
    [1, 1, 1]
    """


def solution(logits, temperature, n, seed):
    import numpy as np
    import torch

    from cot import generate

    rows = torch.tensor(logits).expand(n, -1)
    return generate.sample(rows, temperature, np.random.default_rng(seed).random(n, np.float32))


exercise = Exercise(sample, solution)

DRAW_COUNT = 5000
MAX_COMPARISON_COUNT = 60  # of a frequency with its probability, over all checks
# By Hoeffding's inequality, a correct sampler's frequency deviates this much with probability
# below 1e-6 / MAX_COMPARISON_COUNT.
TOLERANCE = sqrt(log(2 * MAX_COMPARISON_COUNT / 1e-6) / (2 * DRAW_COUNT))


def compute_softmax(logits):
    weights = [exp(logit - max(logits)) for logit in logits]
    return [weight / sum(weights) for weight in weights]


def is_within_tolerance(frequencies, probs):
    pairs = zip(frequencies, probs, strict=True)
    return all(abs(frequency - prob) < TOLERANCE for frequency, prob in pairs)


def find_diagnosis(frequencies, logits, temperature):
    """Draws are random, so a misconception is identified by its distribution."""
    if is_within_tolerance(frequencies, compute_softmax(logits)):
        return "This ignores the temperature; divide the logits by it."
    if is_within_tolerance(frequencies, compute_softmax([logit * temperature for logit in logits])):
        return "This multiplies the logits by the temperature; divide them by it."
    if is_within_tolerance(frequencies, [float(logit == max(logits)) for logit in logits]):
        return "This always takes the likeliest token; that is only for temperature 0."
    return ""


def is_valid_sample(result, indices):
    if not isinstance(result, list) or len(result) != DRAW_COUNT:
        return False
    return all(draw in indices for draw in result)


def check_distribution(student, rng, logits, temperature):
    logits = rng.sample(logits, len(logits))  # shuffled
    indices = range(len(logits))
    case = [logits, temperature, DRAW_COUNT, rng.randrange(1000)]
    (draws,) = student([case])
    if not is_valid_sample(draws, indices):
        raise exercise.wrong(case, f"a list of {DRAW_COUNT} indices", draws)

    counts = Counter(draws)
    frequencies = [counts[index] / DRAW_COUNT for index in indices]
    probs = compute_softmax([logit / temperature for logit in logits])
    if not is_within_tolerance(frequencies, probs):
        expected = f"frequencies near {[round(prob, 2) for prob in probs]}"
        actual = [round(frequency, 2) for frequency in frequencies]
        diagnosis = find_diagnosis(frequencies, logits, temperature)
        raise exercise.wrong(case, expected, actual, diagnosis)


@exercise.check(points=1)
def check_softmax(student, rng):
    """At temperature 1 the draws follow the softmax, and are independent."""
    logits = [0.0, 1.0, round(rng.uniform(1.3, 1.8), 1)]
    check_distribution(student, rng, logits, temperature=1.0)
    check_distribution(student, rng, [0.0, 2.0], temperature=1.0)

    # Each of these 100 rare tokens is missed with probability below 1e-10. The last never occurs.
    rare_logits = [i / 10_000 for i in range(100)]
    case = [[4.7, *rare_logits, -60.0], 1.0, DRAW_COUNT, rng.randrange(1000)]
    (draws,) = student([case])
    if not is_valid_sample(draws, range(102)) or set(draws) != set(range(101)):
        raise exercise.wrong(case, "each index from 0 to 100 at least once, and no other", draws)

    (draws,) = student([[[0.0, 0.0], 1.0, 2 * DRAW_COUNT, rng.randrange(1000)]])
    is_list = isinstance(draws, list)
    adjacent_pairs = [draws[i : i + 2] for i in range(0, len(draws), 2)] if is_list else []
    check_pairs("neighbouring draws of two equally likely tokens", adjacent_pairs, TOLERANCE)
    cases = [[[0.0, 0.0], 1.0, 2, rng.randrange(2**31)] for _ in range(DRAW_COUNT // 25)]
    description = "many calls for two draws of two equally likely tokens"
    check_pairs(description, student(cases), 5 * TOLERANCE)


def check_pairs(description, pairs, tolerance):
    counts = [pairs.count(list(pair)) for pair in product((0, 1), repeat=2)]
    frequencies = [count / max(1, len(pairs)) for count in counts]
    if any(abs(frequency - 0.25) >= tolerance for frequency in frequencies):
        expected = "0 0, 0 1, 1 0 and 1 1 about equally often"
        actual = [round(frequency, 2) for frequency in frequencies]
        raise WrongAnswerError(description, expected, str(actual))


@exercise.check(points=1)
def check_seeding(student, rng):
    """The seed, and nothing else, decides the draws."""
    for temperature in (1.0, 0.5, 2.0):
        for seed in (rng.randrange(1, 1000), 0):  # 0 is falsy, but a valid seed
            check_seed(student, temperature, seed)


def check_seed(student, temperature, seed):
    cases = [[[0.0, 0.0], temperature, 60, case_seed] for case_seed in (seed, seed, seed + 1)]
    first, repeated, other = student(cases)
    if first != repeated or repeated == other:  # two lists of 60 fair draws agree once in 1e18
        expected = "the same draws for the same seed, and others for another"
        diagnosis = ""
        if isinstance(first, list):
            diagnosis = "This does not use the seed; seed your generator with it."
        raise exercise.wrong(cases[0], expected, repeated, diagnosis)


@exercise.check(points=1)
def check_temperatures(student, rng):
    """Other temperatures sharpen and flatten it."""
    for temperature in (3.0, 0.4):
        logits = [-1.0, 1.0, round(rng.uniform(1.5, 1.8), 1)]
        check_distribution(student, rng, logits, temperature)
    check_distribution(student, rng, [0.0, 0.001], temperature=0.001)  # nearly 0, but not 0
    check_distribution(student, rng, [0.0, 50.0], temperature=50)
    exercise.compare(student, [[[-99.0, 0.0], 0.5, 1, 1], [[3.0], 2.0, 2, 1]])


@exercise.check(points=1)
def check_large_logits(student, rng):
    """Large logits do not overflow."""
    check_distribution(student, rng, [1000.0, 1001.0, 999.0], temperature=1.0)
    check_distribution(student, rng, [-1000.0, -1001.0, -3000.0], temperature=1.0)
    check_distribution(student, rng, [100.0, 100.125, -100.0], temperature=0.125)


@exercise.check(points=1)
def check_greedy(student, rng):
    """Temperature 0 is greedy."""
    cases = []
    for size in (2, 3, 5, 8):
        logits = [float(logit) for logit in rng.sample(range(-5, 5), size)]
        cases.append([logits, 0, size - 1, 1])
    cases += [[[-3.0, -1.0, -2.0], 0.0, 3, 1], [[0.0, 1e-5], 0, 50, 1], [[7.0], 0, 1, 1]]
    for case, actual in zip(cases, student(cases), strict=True):
        logits = case[0]
        expected = [logits.index(max(logits))] * case[2]
        if actual != expected:
            raise exercise.wrong(case, str(expected), actual)
