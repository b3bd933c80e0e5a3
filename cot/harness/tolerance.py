"""The maximum difference from the ledger at which a figure counts as unchanged.

With no model it is zero. With fixed weights, another processor's rounding can flip a few
answers. Retrained weights vary as much as seeds do, which a sweep measures.

>>> [count_allowed_flips(n) for n in (20, 50, 100, 1000)]
[0, 1, 2, 2]
"""

from collections.abc import Sequence
from enum import Enum, auto
from math import sqrt

from cot.harness.ledger import AcceptedFigure
from cot.harness.results import BaseResult, ClaimResult
from cot.stats import Figure, Z

_MAX_FLIP_COUNT = 2
_MAX_FLIP_FRACTION = 0.02  # of the questions, so a small sample must not change at all
FLOAT32_ERROR = 1e-4  # relative, in a real number that a model computes
FLOAT64_ERROR = 1e-12  # relative, between the maths libraries of two systems
FORMAT_1_ERROR = 1e-6  # relative: a format 1 ledger stores seven digits


class Variation(Enum):
    """The source of variation in a test's figures between runs of the same code."""

    NONE = auto()
    ROUNDING = auto()
    TRAINING = auto()


def classify_variation(claim: ClaimResult, result: BaseResult, seed: int) -> Variation:
    """`result` is the claim's own test, or one of its checks."""
    if seed != 0 or "retrained" in result.weights:
        return Variation.TRAINING
    # A model that does not come from the store is known only by the claim's declared evidence.
    has_other_model = claim.evidence in ("trained", "pretrained") and not claim.weights
    return Variation.ROUNDING if result.weights or has_other_model else Variation.NONE


def count_allowed_flips(question_count: int) -> int:
    return min(_MAX_FLIP_COUNT, int(_MAX_FLIP_FRACTION * question_count))


def compute_rounding_tolerance(figure: Figure) -> float:
    """Return the effect of the answers that may flip, or else the error of float32."""
    flip_fraction = count_allowed_flips(figure.n) / figure.n
    if figure.kind in ("rate", "gain") and flip_fraction:
        return flip_fraction
    # In a mean, one answer may change by a few standard deviations.
    deviation = (figure.high - figure.value) / Z * sqrt(figure.n)
    return max(3 * deviation * flip_fraction, FLOAT32_ERROR * abs(figure.value))


def accept_figure(figure: Figure, previous: AcceptedFigure | None) -> AcceptedFigure:
    """Add the tolerance for retrained weights. One that a sweep measured is kept."""
    if previous and previous.runs:
        return AcceptedFigure(**figure._asdict(), tolerance=previous.tolerance, runs=previous.runs)
    tolerance = _round_tolerance(2 * _compute_min_tolerance(figure))
    return AcceptedFigure(**figure._asdict(), tolerance=tolerance, runs=0)


def apply_swept_tolerance(accepted: AcceptedFigure, figures: Sequence[Figure]) -> AcceptedFigure:
    """Return the figure with a tolerance that covers every value that a sweep measured."""
    max_distance = max(abs(figure.value - accepted.value) for figure in figures)
    tolerance = max(_compute_min_tolerance(accepted.figure), max_distance)
    # The extra 1% keeps the farthest value covered after rounding.
    update = {"tolerance": _round_tolerance(1.01 * tolerance), "runs": len(figures)}
    return accepted.model_copy(update=update)


def _compute_min_tolerance(figure: Figure) -> float:
    """Return half the interval's width, or for an exact figure the float32 error."""
    half_interval = (figure.high - figure.low) / 2
    return max(half_interval, FLOAT32_ERROR * abs(figure.value), 1e-9)


def _round_tolerance(tolerance: float) -> float:
    return float(f"{tolerance:.3g}")
