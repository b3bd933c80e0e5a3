from collections import Counter
from itertools import pairwise, product
from math import comb, nan, prod

from cot import voting
from cot.grading import Exercise


def vote_accuracy(probs, n):
    """Return the exact chance that answer 0 wins a plurality vote of n independent samples.

    probs[i] is the chance that one sample gives answer i. A tie among k answers is worth 1/k to
    each. Raise ValueError if a probability is negative or NaN, if they don't sum to 1 (within
    1e-6), or if n < 1. For the last point, it must also manage 4 answers with n = 41 in time.

    >>> vote_accuracy([0.6, 0.4], 3)
    0.648
    """


exercise = Exercise(vote_accuracy, voting.vote_accuracy)


def sample_probs(rng, count):
    """Return `count` multiples of 0.05 that sum to 1."""
    cuts = sorted(rng.sample(range(1, 20), count - 1))
    return [(end - start) / 20 for start, end in pairwise([0, *cuts, 20])]


@exercise.check(points=1)
def check_two_answers(student, rng):
    """Two answers and an odd number of votes."""
    cases = [[[0.6, 0.4], 3]]
    for n in (1, 3, 5, 7):
        cases += [[sample_probs(rng, 2), n] for _ in range(3)]
    exercise.compare(student, cases)


@exercise.check(points=2)
def check_many_answers(student, rng):
    """Several answers, with ties."""
    cases = [[[1.0], 2], [[0.0, 1.0], 3], [[0.5, 0.0, 0.5], 2]]
    for count in (2, 3, 4):
        cases += [[sample_probs(rng, count), n] for n in (1, 2, 3, 4, 5)]
    cases += [[sample_probs(rng, count), 4] for count in (5, 6)]
    cases += [[[0.25] * 4, 4], [[0.0, 0.5, 0.5], 1], [[0.001, 0.123, 0.876], 2], [[1.0, 0.0], 1]]
    exercise.compare(student, cases)


@exercise.check(points=1)
def check_invalid_input(student, rng):
    """Bad input raises ValueError."""
    negative = [[1.5, -0.5], [-0.1, 0.6, 0.5], [0.5, 0.500001, -0.000001]]
    not_a_number = [[nan, 1.0], [0.5, 0.5, nan]]
    wrong_sum = [[], [0.5, 0.4], [0.5, 0.6], [0.5, 0.499998], [0.5, 0.500002]]
    nearly_one = [[1.0], [0.5, 0.4999995], [0.5, 0.5000005]]  # within the tolerance
    cases = [
        list(case) for case in product(negative + not_a_number + wrong_sum + nearly_one, (1, 3))
    ]
    cases += [[[0.5, 0.5], 0], [[0.5, 0.5], -1], [[1.0], 0], [[0.0, 0.4], 1], [[1.0], 1]]
    exercise.compare(student, cases)


@exercise.check(points=1)
def check_lecture_claim(student, rng):
    """Many votes: as in the lecture, a leader at p = 0.4 rises, and a runner-up at 0.45 falls."""
    cases = [[[0.4, 0.2, 0.2, 0.2], 41], [[0.45, 0.55], 101], [sample_probs(rng, 3), 41]]
    exercise.compare(student, cases)


def enumerate_vote_accuracy(tie_credit, probs, n):
    """Return the probability that answer 0 wins, by enumerating all sequences of samples."""
    if len(probs) ** n > 5000:  # too many sequences
        return None
    total = 0.0
    for samples in product(range(len(probs)), repeat=n):
        counts = Counter(samples)
        max_count = max(counts.values())
        leaders = [answer for answer in counts if counts[answer] == max_count]
        if 0 in leaders:
            probability = prod(probs[answer] for answer in samples)
            total += probability if len(leaders) == 1 else probability * tie_credit
    return total


@exercise.misconception
def require_majority(probs, n):
    """This demands more than half the votes; the most frequent answer wins."""
    p = probs[0]
    majorities = range(n // 2 + 1, n + 1)
    return float(sum(comb(n, k) * p**k * (1 - p) ** (n - k) for k in majorities))


@exercise.misconception
def count_ties_as_wins(probs, n):
    """This counts a tie as a win; a tie among k answers is worth 1/k."""
    return enumerate_vote_accuracy(1, probs, n)


@exercise.misconception
def count_ties_as_losses(probs, n):
    """This counts a tie as a loss; a tie among k answers is worth 1/k."""
    return enumerate_vote_accuracy(0, probs, n)
