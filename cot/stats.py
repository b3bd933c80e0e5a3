"""A figure is a measured number, with its sample size and its 95% confidence interval.

Suppose that a model answers 12 of 20 questions directly, and those and 6 more with a scratchpad:

>>> direct = [True] * 12 + [False] * 8
>>> scratchpad = [True] * 18 + [False] * 2
>>> print(rate(direct))
60.0% (12/20; 38.7 to 78.1)
>>> print(gain(scratchpad, direct))
30.0 points (n=20; 6.4 to 50.8)

With 20 questions the interval is wide, so a claim asserts on a bound, and not on the value:

>>> gain(scratchpad, direct).low > 0
True
"""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, sqrt
from statistics import NormalDist, fmean, stdev
from typing import Literal, NamedTuple

from cot.errors import InputError

Z = NormalDist().inv_cdf(0.975)  # 1.96: the half-width of a 95% interval, in standard errors
_UNITS = {"rate": "%", "chance": "%", "gain": " points"}

Kind = Literal["rate", "gain", "mean", "exact", "chance"]  # a chance is an exact probability


class Figure(NamedTuple):
    value: float
    n: int  # the number of observations
    low: float  # the interval's lower bound
    high: float  # the interval's upper bound
    kind: Kind

    @property
    def scale(self) -> int:
        """The factor for display. Rates, gains and chances are stored as fractions of 1."""
        return 1 if self.kind in ("mean", "exact") else 100

    def format_number(self, number: float) -> str:
        """Format a number on this figure's scale, without a unit."""
        if self.scale == 100:
            return f"{100 * number:z.1f}"  # z turns -0.0 into 0.0
        return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"

    @property
    def quoted(self) -> str:
        """The value with its unit, as a slide shows it."""
        return self.format_number(self.value) + _UNITS.get(self.kind, "")

    def __str__(self) -> str:
        if self.kind in ("exact", "chance"):
            return self.quoted
        hits = self.value * self.n
        is_count = self.kind == "rate" and abs(hits - round(hits)) < 0.01  # not a mean of rates
        count = f"{round(hits)}/{self.n}" if is_count else f"n={self.n}"
        interval = f"{self.format_number(self.low)} to {self.format_number(self.high)}"
        return f"{self.quoted} ({count}; {interval})"


def check_finite[T](value: T, description: str) -> T:
    """Reject NaN and infinity, of any numeric type. As an outcome, either would count as true."""
    if value != value or value in (inf, -inf):
        raise InputError(f"{description} must be finite, not {value}")
    return value


def rate(outcomes: Iterable[object]) -> Figure:
    """Return the proportion of true outcomes, with Wilson's interval (valid at 0% and 100% too)."""
    hits = [bool(check_finite(outcome, "an outcome")) for outcome in outcomes]
    if not hits:
        raise InputError("a rate needs at least one outcome")
    n = len(hits)
    p = fmean(hits)
    center = p + Z**2 / (2 * n)
    margin = Z * sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
    low = max(0.0, (center - margin) / (1 + Z**2 / n))
    high = min(1.0, (center + margin) / (1 + Z**2 / n))
    return Figure(p, n, min(p, low), max(p, high), "rate")  # rounding can move a bound past p


def compute_rates[Key](outcomes: Mapping[Key, Iterable[object]]) -> dict[Key, Figure]:
    return {key: rate(hits) for key, hits in outcomes.items()}


def gain(after: Iterable[bool], before: Iterable[bool]) -> Figure:
    """Return the difference of two rates that were measured on the same questions.

    The interval is Newcombe's (1998) for paired data. It combines the margins of the two rates,
    and is narrower if the outcomes are positively correlated.
    """
    pairs = list(zip(after, before, strict=True))
    a = rate(hit for hit, _ in pairs)
    b = rate(hit for _, hit in pairs)
    correlation = compute_correlation(pairs, a.value, b.value)

    def combine_margins(x: float, y: float) -> float:
        return sqrt(max(0.0, x**2 - 2 * correlation * x * y + y**2))

    difference = a.value - b.value
    low = difference - combine_margins(a.value - a.low, b.high - b.value)
    high = difference + combine_margins(a.high - a.value, b.value - b.low)
    return Figure(difference, len(pairs), low, high, "gain")


def compute_correlation(pairs: Sequence[tuple[bool, bool]], p: float, q: float) -> float:
    """Return the phi coefficient of paired outcomes, which are true at the rates p and q."""
    both_true = fmean(bool(first and second) for first, second in pairs)
    covariance = both_true - p * q
    if covariance > 0:
        # Newcombe's continuity correction. Without it, equal lists give an interval of width ~0.
        covariance = max(0.0, covariance - 1 / (2 * len(pairs)))
    product_of_stds = sqrt(p * (1 - p) * q * (1 - q))
    return covariance / product_of_stds if product_of_stds else 0.0


def mean(numbers: Iterable[float], kind: Kind = "mean") -> Figure:
    """Return the mean, with the interval of the normal approximation.

    Pass `kind="rate"` for a mean of proportions, and `kind="gain"` for one of their differences.
    """
    values = [check_finite(float(number), "a number in a mean") for number in numbers]
    if len(values) < 2:
        raise InputError(f"a mean needs at least two numbers, not {len(values)}")
    average = fmean(values)
    margin = Z * stdev(values) / sqrt(len(values))
    low = average - margin
    high = average + margin
    if kind == "rate":
        low = max(low, 0.0)
        high = min(high, 1.0)
    return Figure(average, len(values), low, high, kind)


def exact(value: float) -> Figure:
    """Return a number that was counted or computed, so that its interval has width 0."""
    value = check_finite(float(value), "a figure or a plotted value")
    return Figure(value, n=1, low=value, high=value, kind="exact")
