"""Voting among sampled answers, and the exact probability that the vote is correct.

>>> plurality(["owl", "fox", None, "fox", "yak"])
'fox'

`probs` has the probability that one sample gives each answer, and answer 0 is the correct one. More
votes help if it is the most probable answer, even if most samples are wrong. Otherwise they hurt:

>>> [round(vote_accuracy([0.4, 0.2, 0.2, 0.2], n), 2) for n in (1, 11, 101)]
[0.4, 0.63, 0.99]
>>> [round(vote_accuracy([0.4, 0.6], n), 2) for n in (1, 11, 101)]
[0.4, 0.25, 0.02]
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from numbers import Integral

lazy import numpy as np  # `plurality` does not need it
lazy from numpy.typing import NDArray

from cot.errors import InputError

MAX_VOTES = 2_001
MAX_ANSWERS = 100
_MAX_SCANNED_VOTES = 200  # the limit where `votes_needed` cannot bisect

type _Floats = NDArray[np.float64]


def plurality[Answer: Hashable](answers: Iterable[Answer | None]) -> Answer | None:
    """Return the most frequent answer. `None` does not vote, and a tie goes to the first seen."""
    votes = Counter(answer for answer in answers if answer is not None)
    return max(votes, key=votes.__getitem__, default=None)


def vote_limit(probs: Iterable[float]) -> float:
    """Return the limit of `vote_accuracy` as n grows: the most probable answers share every win."""
    p = _normalize_probs(probs)
    is_mode = np.isclose(p, p.max(), rtol=1e-12, atol=0)
    return float(is_mode[0] / is_mode.sum())


def vote_accuracy(probs: Iterable[float], n: int) -> float:
    """Return the probability that answer 0 wins a vote of n independent samples. Ties split evenly.

    The counts are multinomial, with too many outcomes to enumerate. But independent Poisson counts
    with means n × p, conditioned on a sum of n, have exactly that distribution:

        P(answer 0 wins) = P(it wins, and the Poisson counts sum to n) / P(they sum to n)
    """
    p = _normalize_probs(probs)
    if not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be an integer of at least 1, not {n!r}")
    wrong_probs = [prob for prob in p[1:] if prob > 0]
    answer_count = 1 + len(wrong_probs)
    if n > MAX_VOTES or answer_count > MAX_ANSWERS:
        limit = f"{MAX_VOTES} votes over {MAX_ANSWERS} answers"
        raise InputError(f"the limit is {limit}, not {n} over {answer_count}")
    if p[0] == 0:
        return 0.0
    if not wrong_probs:
        return 1.0

    correct_pmf = _compute_poisson_pmf(n * p[0], n)  # indexed by answer 0's count, c
    wrong_pmfs = [_compute_poisson_pmf(n * prob, n) for prob in wrong_probs]
    wins = 0.0
    for c in range(1, n + 1):
        can_win = c * len(p) >= n  # a winner has at least the mean count
        if can_win and correct_pmf[c] > 1e-20:
            wins += correct_pmf[c] * _compute_win_probability(wrong_pmfs, count=c, total=n - c)
    sums_to_n = _compute_poisson_pmf(n, n)[n]
    return float(np.clip(wins / sums_to_n, 0, 1))


def votes_needed(probs: Iterable[float], confidence: float) -> int:
    """Return the smallest n for which `vote_accuracy(probs, n)` is at least `confidence`."""
    p = _normalize_probs(probs)
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be between 0 and 1, not {confidence}")

    def is_sufficient(n: int) -> bool:
        return vote_accuracy(p, n) >= confidence - 1e-12

    if is_sufficient(1):
        return 1
    limit = vote_limit(p)
    if limit == 0:  # the accuracy of a close second can rise with n before it falls
        for n in _iterate_candidate_counts(p, confidence):
            if is_sufficient(n):
                return n
    if limit <= confidence:
        raise InputError(f"no n gives {confidence:g}: answer 0 is not the single most probable")

    # Here the accuracy is monotonic in n. So double n until it is sufficient, and then bisect.
    n = 2
    while not is_sufficient(n):
        if n == MAX_VOTES:
            raise InputError(f"confidence {confidence:g} needs more votes than the limit of {n}")
        n = min(2 * n, MAX_VOTES)
    return bisect_left(range(n), True, lo=n // 2, key=is_sufficient)


def _iterate_candidate_counts(p: _Floats, confidence: float) -> Iterator[int]:
    """Yield n = 1, 2, ... while an upper bound on the vote's accuracy reaches `confidence`."""
    if confidence > 1 / (p >= p[0]).sum():  # each of those answers wins at least as often
        return
    # Answer 0 must at least beat the most probable answer, and that gets less likely as n grows.
    one_vote = [p.max(), 1 - p.max() - p[0], p[0]]  # answer 0's lead changes by -1, 0 or 1
    lead_pmf = np.ones(1)  # over the leads from -n to n
    for n in range(1, _MAX_SCANNED_VOTES + 1):
        lead_pmf = np.convolve(lead_pmf, one_vote)
        if lead_pmf[n] / 2 + lead_pmf[n + 1 :].sum() < confidence - 1e-12:
            return
        yield n
    raise InputError(
        f"no n up to {_MAX_SCANNED_VOTES} gives {confidence:g}, "
        "and that is the limit when answer 0 is not the most probable"
    )


def _normalize_probs(probs: Iterable[float]) -> _Floats:
    p: _Floats = np.array([float(prob) for prob in probs])
    if not (p >= 0).all():
        raise InputError(f"a probability must not be negative or NaN, and one is {p.min():g}")
    if abs(p.sum() - 1) > 1e-6:  # loose enough for a float32 softmax
        raise InputError(f"the probabilities must sum to 1, not {p.sum():.9g}")
    return p / float(p.sum())


def _compute_win_probability(wrong_pmfs: list[_Floats], count: int, total: int) -> float:
    """Return the probability that the wrong answers have `total` votes, and lose to `count` votes.

    Write each PMF as a polynomial in x, whose coefficient of x^k is the probability of k votes, and
    truncate it above x^count. The result is the coefficient of x^total in the product of these
    polynomials, which the FFT computes.

    A tie with t other answers is worth 1 / (t + 1), which is the integral of u^t from 0 to 1. So
    each probability of a tie is multiplied by u, and the product is integrated over u.
    """
    max_ties = min(len(wrong_pmfs), total // count)
    nodes, weights = _compute_quadrature(max_ties // 2 + 1)  # the nodes are the values of u

    # Powers of x beyond `length` wrap around, but 20 standard deviations out they are negligible.
    size = len(wrong_pmfs[0])
    length = 2 ** math.ceil(math.log2(size + 20 * math.sqrt(size) + 40))
    frequencies = np.arange(length // 2 + 1)
    x_to_the_count = np.exp(-2j * np.pi * count / length * frequencies)  # as a Fourier transform
    tie = np.outer(nodes, x_to_the_count)  # u × x^count, with a row for each u

    product = np.ones_like(tie)
    for pmf in wrong_pmfs:
        fewer_votes = np.fft.rfft(pmf[:count], length)
        product *= fewer_votes + pmf[count] * tie
    coefficients = np.fft.irfft(weights @ product, length)
    return float(coefficients[total])


def _compute_poisson_pmf(mean: float, max_count: int) -> _Floats:
    counts = np.arange(max_count + 1)
    log_factorials = np.array([math.lgamma(count + 1) for count in range(max_count + 1)])
    return np.asarray(np.exp(counts * math.log(mean) - mean - log_factorials))


@cache
def _compute_quadrature(node_count: int) -> tuple[_Floats, _Floats]:
    """Return Gauss-Legendre nodes and weights on [0, 1], exact below degree 2 × `node_count`."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return (nodes + 1) / 2, weights / 2
