import numpy as np
import pytest
from scipy.stats import binomtest

from cot.stats import compute_correlation, compute_rates, exact, gain, mean, rate


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (10, 10), (81, 263), (1, 29)])
def test_rate_has_wilson_interval(hits, n):
    figure = rate([True] * hits + [False] * (n - hits))
    expected = binomtest(hits, n).proportion_ci(method="wilson")
    assert (figure.low, figure.high) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "cells", [(0.4, 0.2, 0.1, 0.3), (0.1, 0.8, 0.02, 0.08), (0.85, 0.03, 0.03, 0.09)]
)
def test_gain_interval_has_95_percent_coverage(cells):
    # The cells are the probabilities of: both correct, only after, only before, neither.
    draws = np.random.default_rng(0).choice(4, (1500, 80), p=cells)
    figures = [gain((row <= 1).tolist(), (row % 2 == 0).tolist()) for row in draws]
    assert 0.93 < np.mean([f.low <= cells[1] - cells[2] <= f.high for f in figures]) < 0.98


def test_gain_of_identical_outcomes_has_nonzero_width():
    figure = gain([True, False] * 20, [True, False] * 20)
    assert figure.low < figure.value == 0 < figure.high


def test_mean_has_normal_interval():
    assert mean([1, 2, 3]) == pytest.approx((2, 3, 0.8684, 3.1316, "mean"), abs=1e-4)


def test_too_few_or_unpaired_observations_raise_value_error():
    with pytest.raises(ValueError, match="at least one"):
        rate([])
    with pytest.raises(ValueError, match="at least two"):
        mean([1])
    with pytest.raises(ValueError, match="shorter"):
        gain([True, True], [True])


def test_mean_accepts_two_numbers():
    assert mean([1, 3], "gain") == pytest.approx((2, 2, 0.04, 3.96, "gain"), abs=1e-3)


def test_uncorrelated_gain_combines_rate_margins_in_quadrature():
    always = rate([True] * 10)
    never = rate([False] * 10)
    margin = np.hypot(1 - always.low, never.high)
    assert gain([True] * 10, [False] * 10) == pytest.approx((1, 10, 1 - margin, 1, "gain"))
    partial = rate([True] * 3 + [False] * 7)
    low = 0.7 - np.hypot(1 - always.low, partial.high - 0.3)
    assert gain([True] * 10, [True] * 3 + [False] * 7).low == pytest.approx(low)


@pytest.mark.parametrize("cells", [(36, 12, 2, 0), (20, 12, 2, 16), (5, 4, 5, 5)])
def test_correlation_is_phi_with_newcombe_correction(cells):
    both, first, second, neither = cells
    n = sum(cells)
    pairs = [(1, 1)] * both + [(1, 0)] * first + [(0, 1)] * second + [(0, 0)] * neither
    cross = both * neither - first * second
    corrected = max(cross - n / 2, 0) if cross > 0 else cross
    margins = (both + first) * (second + neither) * (both + second) * (first + neither)
    actual = compute_correlation(pairs, (both + first) / n, (both + second) / n)
    assert actual == pytest.approx(corrected / margins**0.5)


@pytest.mark.parametrize(
    ("figure", "text"),
    [
        (exact(1000), "1,000"),
        (exact(-12345.6), "-12,346"),
        (exact(999.94), "999.9"),
        (exact(0.25)._replace(kind="chance"), "25.0%"),
        (mean([1, 2, 3]), "2 (n=3; 0.8684 to 3.132)"),
        (mean([0.5, 0.25], "rate"), "37.5% (n=2; 13.0 to 62.0)"),
        (compute_rates({"a": [1, 0, 0]})["a"], "33.3% (1/3; 6.1 to 79.2)"),
    ],
)
def test_figure_formats_value_count_and_interval(figure, text):
    assert str(figure) == text


def test_exact_figure_has_zero_width():
    assert exact(3) == (3, 1, 3, 3, "exact")


def test_compute_rates_maps_keys_and_only_proportions_are_scaled():
    assert compute_rates({"a": [1, 0], "b": [1]}) == {"a": rate([1, 0]), "b": rate([1])}
    assert (exact(3).scale, rate([1]).scale) == (1, 100)
