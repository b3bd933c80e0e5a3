from collections import Counter
from fractions import Fraction
from itertools import product
from math import comb, nan, prod

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from cot.voting import plurality, vote_accuracy, vote_limit, votes_needed


def generate_distributions(max_size=4):
    weights = st.lists(st.integers(0, 12), min_size=1, max_size=max_size).filter(any)
    return weights.map(lambda w: [x / sum(w) for x in w])


def enumerate_vote_accuracy(probs, n):
    total = 0
    for ballots in product(range(len(probs)), repeat=n):
        counts = Counter(ballots)
        winners = [answer for answer in counts if counts[answer] == max(counts.values())]
        total += prod(probs[ballot] for ballot in ballots) * (0 in winners) / len(winners)
    return total


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        ("abcbd", "b"),
        ("abba", "a"),
        ([None, None, "x"], "x"),
        ([None], None),
        ([], None),
        ([1, 0, 0], 0),
        (iter("abb"), "b"),
    ],
)
def test_plurality_returns_most_frequent_answer(answers, winner):
    assert plurality(answers) == winner


@given(generate_distributions(), st.integers(1, 6))
def test_vote_accuracy_matches_enumeration(probs, n):
    assert vote_accuracy(probs, n) == approx(enumerate_vote_accuracy(probs, n), abs=1e-12)


@given(generate_distributions(12))
def test_accuracy_of_one_vote_is_sample_probability(probs):
    assert vote_accuracy(probs, 1) == approx(probs[0], abs=1e-12)


@given(st.integers(0, 100), st.integers(1, 400))
def test_two_answers_match_binomial_distribution(percent, n):
    p = Fraction(percent, 100)
    win_probabilities = [
        comb(n, k) * p**k * (1 - p) ** (n - k) / (2 if 2 * k == n else 1)
        for k in range((n + 1) // 2, n + 1)
    ]
    assert vote_accuracy([p, 1 - p], n) == approx(float(sum(win_probabilities)), abs=1e-10)


@given(st.integers(1, 30), st.integers(1, 60))
def test_equally_probable_answers_win_equally(count, n):
    assert vote_accuracy([1 / count] * count, n) == approx(1 / count, abs=1e-10)


@given(generate_distributions(6), st.integers(1, 40), st.randoms())
def test_accuracy_is_invariant_to_order_of_wrong_answers(probs, n, rng):
    shuffled = [probs[0], *rng.sample(probs[1:], len(probs) - 1)]
    assert vote_accuracy(shuffled, n) == approx(vote_accuracy(probs, n), abs=1e-11)


@given(generate_distributions(6), st.integers(1, 40))
def test_win_probabilities_sum_to_one(probs, n):
    wins = [vote_accuracy(probs[i:] + probs[:i], n) for i in range(len(probs))]
    assert sum(wins) == approx(1, abs=1e-10)


@given(generate_distributions(3))
def test_accuracy_converges_to_vote_limit(probs):
    assume(all(p == max(probs) or p < max(probs) - 0.12 for p in probs))
    assert vote_accuracy(probs, 1001) == approx(vote_limit(probs), abs=2e-3)


@given(st.floats(0.8, 0.9), st.floats(0.44, 0.47))
def test_accuracy_on_easy_and_hard_questions_rises_then_falls(easy, hard):
    totals = {n: sum(vote_accuracy([p, 1 - p], n) for p in (easy, hard)) for n in (1, 5, 501)}
    assert totals[5] > totals[1] > totals[501]


@given(generate_distributions(), st.floats(0.5, 0.97))
def test_votes_needed_returns_smallest_sufficient_n(probs, confidence):
    assume(all(p < probs[0] - 0.25 for p in probs[1:]))
    expected = next(n for n in range(1, 200) if vote_accuracy(probs, n) >= confidence - 1e-12)
    assert votes_needed(probs, confidence) == expected


def test_votes_needed_scans_when_answer_0_is_close_second():
    probs = [0.44, 0.45] + [0.01] * 11
    assert enumerate_vote_accuracy(probs, 4) >= 0.46 > enumerate_vote_accuracy(probs, 3)
    assert votes_needed(probs, 0.46) == 4
    with pytest.raises(ValueError, match="no n gives"):
        votes_needed(probs, 0.49)
    with pytest.raises(ValueError, match="no n up to 200"):
        votes_needed([0.334, 0.335, 0.331], 0.45)


@given(generate_distributions(max_size=6), st.integers(1, 30))
def test_votes_needed_finds_any_reachable_confidence(probs, n):
    confidence = vote_accuracy(probs, n)
    assume(1e-6 < confidence < 1 - 1e-6 and abs(confidence - vote_limit(probs)) > 1e-6)
    expected = next(k for k in range(1, n + 1) if vote_accuracy(probs, k) >= confidence - 1e-12)
    assert votes_needed(probs, confidence) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vote_accuracy([1.2, -0.2], 3), "negative .* -0.2$"),
        (lambda: vote_accuracy([nan, 1], 3), "NaN, and one is nan"),
        (lambda: vote_accuracy([0.5, 0.4], 3), "sum to 1"),
        (lambda: vote_accuracy([], 3), "sum to 1"),
        (lambda: vote_accuracy([1], 0), "at least 1"),
        (lambda: vote_accuracy([1], 2.5), "an integer"),
        (lambda: vote_accuracy([0.5, 0.5], 10**6), "limit"),
        (lambda: votes_needed([0.45, 0.55], 0.9), "not the single most probable"),
        (lambda: votes_needed([0.5001, 0.4999], 0.99), "limit"),
        (lambda: votes_needed([0.6, 0.4], 1), "between 0 and 1"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_limits_are_exact_at_boundary():
    assert vote_accuracy([1], 2001) == 1 and vote_accuracy([0.01] * 100, 2) == approx(0.01)
    with pytest.raises(ValueError, match="is 2001 votes over 100 answers, not 2 over 101"):
        vote_accuracy([1 / 101] * 101, 2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        votes_needed([0.6, 0.4], 0)


def test_vote_limit_is_one_for_smallest_lead():
    assert vote_limit([0.5 + 1e-9, 0.5 - 1e-9]) == 1


def test_float32_rounding_error_is_normalized():
    assert vote_accuracy([0.5, 0.5000009], 1) == approx(0.5 / 1.0000009, abs=1e-12)


@pytest.mark.parametrize(
    ("probs", "confidence"),
    [([0.4, 0.4, 0.2], 0.5), ([0.4999, 0.5001], 0.51), ([0.332, 0.336, 0.332], 0.34)],
)
def test_unreachable_confidence_raises_value_error(probs, confidence):
    with pytest.raises(ValueError, match=r"^no n gives .*: answer 0 is not .* most probable$"):
        votes_needed(probs, confidence)
