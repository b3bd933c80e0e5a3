"""Drift: a claim can still hold while its sentences, figures or plots differ from the ledger's."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isclose

from cot.harness import tolerance
from cot.harness.ledger import AcceptedTest, Entry, Ledger, Measurement
from cot.harness.results import BaseResult, ClaimResult, Drift, Plot, Point, Status, qualify_name
from cot.harness.tolerance import Variation
from cot.stats import Figure
from cot.storage.migrations import select_excerpt_points


def compare_with_ledger(claim: ClaimResult, ledger: Ledger, seed: int) -> ClaimResult:
    """Return the claim with its `drift`, and a description of each change."""
    entry = ledger.get(claim.id)
    accepted = entry.sample if entry and claim.sample else entry
    if entry and entry.sample and not claim.sample and not entry.test_names:
        accepted = None  # only its sample was accepted
    changes = []
    is_refuted = any(result.refuted for result in claim.tests.values())
    has_measured_failure = claim.status is Status.FAILS and (is_refuted or claim.all_figures)
    if not (claim.status is Status.HOLDS or has_measured_failure):
        drift = None  # it did not run, or it crashed before its first figure
    elif accepted is None:
        drift = Drift.NEW
    else:
        changes = list(_find_changes(claim, accepted, seed))
        drift = Drift.MOVED if changes else Drift.UNCHANGED
    return claim.model_copy(update={"drift": drift, "changes": changes})


def _find_changes(claim: ClaimResult, accepted: Measurement, seed: int) -> Iterator[str]:
    if claim.uses_outdated_weights:
        yield "its committed weights are missing or out of date"
    if accepted.statement != claim.statement:
        yield f"the sentence was: {accepted.statement}"
    for test_name in sorted(accepted.test_names):
        if test_name not in claim.tests:
            yield f"its {test_name} is no longer tested"
    for test_name, result in claim.tests.items():
        variation = tolerance.classify_variation(claim, result, seed)
        accepted_test = accepted.tests.get(test_name)
        # A saved run that equals outdated figures is outdated too.
        is_outdated = isinstance(accepted, Entry) and test_name in accepted.outdated
        if is_outdated and result.status is Status.HOLDS:
            yield f"the ledger's figures of its {test_name} predate an accepted change"
        if accepted_test and result is not claim and accepted_test.statement != result.statement:
            yield f"the sentence of its {test_name} was: {accepted_test.statement}"
        comparison = _Comparison(test_name, result, accepted, accepted_test, variation)
        yield from comparison.find_figure_changes()
        # No sweep measures the spread of plots, so retrained weights are exempt.
        if result.status is Status.HOLDS and variation is not Variation.TRAINING:
            yield from comparison.find_plot_changes()


@dataclass
class _Comparison:
    """Compares one test of a claim with the ledger."""

    test_name: str
    result: BaseResult
    accepted: Measurement
    accepted_test: AcceptedTest | None  # None if it was accepted in format 1
    variation: Variation

    def find_figure_changes(self) -> Iterator[str]:
        for short_name in self.accepted.get_figures(self.test_name) | self.result.figures:
            name = qualify_name(self.test_name, short_name)
            old = self.accepted.figures.get(name)
            new = self.result.figures.get(short_name)
            if old is None:
                yield f"{name} is not in the ledger"
            elif new is None:
                if self.result.status is Status.HOLDS:  # otherwise it was skipped or interrupted
                    yield f"{name} is no longer measured"
            elif change := self._describe_change(old.figure, new, old.tolerance):
                yield f"{name} {change}"

    def find_plot_changes(self) -> Iterator[str]:
        if self.accepted_test is None:
            yield from self._find_excerpt_changes()
            return
        plot_pairs = zip(self.accepted_test.plots, self.result.plots, strict=False)
        for number, (old_plot, new_plot) in enumerate(plot_pairs, 1):
            if old_plot.axis_labels != new_plot.axis_labels:
                name = qualify_name(self.test_name, f"plot-{number}")
                yield f"{name} had the axis labels {old_plot.axis_labels}"
        old_lines = _index_lines(self.test_name, self.accepted_test.plots)
        new_lines = _index_lines(self.test_name, self.result.plots)
        for label in old_lines | new_lines:
            old = old_lines.get(label, [])
            new = new_lines.get(label, [])
            if not self._has_same_x_values(old, new):
                yield f"{label} has other points"
                continue
            for (x, old_y), (_, new_y) in zip(old, new, strict=True):
                if change := self._describe_change(old_y, new_y):
                    yield f"{label} at {x} {change}"
                    break  # report only the first changed point of a line

    def _has_same_x_values(self, old: list[Point], new: list[Point]) -> bool:
        """Allow for rounding in a float x value, which may be measured, as a mean length is."""
        is_exact = self.variation is Variation.NONE
        error = tolerance.FLOAT64_ERROR if is_exact else tolerance.FLOAT32_ERROR
        for (old_x, _), (new_x, _) in zip(old, new, strict=False):
            if isinstance(old_x, float) and isinstance(new_x, float):
                if not isclose(old_x, new_x, rel_tol=error):
                    return False
            elif old_x != new_x:
                return False
        return len(old) == len(new)

    def _find_excerpt_changes(self) -> Iterator[str]:
        """A test that was accepted in format 1 has only some y values of each line."""
        for label, points in _index_lines(self.test_name, self.result.plots).items():
            old = self.accepted.plot_excerpts.get(label)
            new = [y for _, y in select_excerpt_points(points)]
            if old is None:
                continue
            pairs = zip(new, old, strict=False)
            has_moved = any(abs(y.value - value) > self._get_tolerance(y) for y, value in pairs)
            if has_moved or len(old) != len(new):
                yield f"{label} has changed"

    def _describe_change(self, old: Figure, new: Figure, seed_tolerance: float = 0) -> str | None:
        is_retrained = self.variation is Variation.TRAINING
        allowed = seed_tolerance if is_retrained else self._get_tolerance(old)
        distance = abs(new.value - old.value)
        note = f"(tolerance {old.format_number(allowed)})"
        if self.variation is Variation.NONE:
            note = "(no model runs, so it must be equal)"
        if distance > allowed or new.kind != old.kind:
            if new.quoted == old.quoted:
                return f"was {old.value!r}, now {new.value!r} {note}"
            return f"was {old.quoted}, now {new.quoted} {note}"
        if not self._is_count_allowed(old.n, new.n):
            return f"was measured on {old.n}, now on {new.n}"
        # Near 0% and 100%, a flipped answer moves an end of the interval up to twice as far.
        end_distance = max(abs(new.low - old.low), abs(new.high - old.high))
        if not is_retrained and end_distance > allowed + distance:
            return f"was {old}, now {new} {note}"
        return None

    def _get_tolerance(self, figure: Figure) -> float:
        error = tolerance.FLOAT64_ERROR if self.accepted_test else tolerance.FORMAT_1_ERROR
        allowed = error * max(abs(figure.value), abs(figure.low), abs(figure.high))
        if figure.kind == "exact" and figure.value.is_integer():  # a count has no rounding error
            return 0.0 if self.accepted_test else allowed
        if self.variation is Variation.ROUNDING:
            allowed += tolerance.compute_rounding_tolerance(figure)
        return allowed

    def _is_count_allowed(self, old_count: int, new_count: int) -> bool:
        """A count can depend on the model's answers, as the number of correct chains does."""
        if self.variation is Variation.TRAINING:
            return 0.5 < new_count / old_count < 2
        if self.variation is Variation.ROUNDING:
            return abs(new_count - old_count) <= tolerance.count_allowed_flips(old_count)
        return new_count == old_count


def _index_lines(test_name: str, plots: list[Plot]) -> dict[str, list[Point]]:
    """Return each line or set of bars, by a label such as "control.plot-1: chain"."""
    return {
        f"{qualify_name(test_name, f'plot-{number}')}: {line_name}": points
        for number, plot in enumerate(plots, 1)
        for line_name, points in plot.lines.items()
    }
