"""The schema of results: what a test records, a claim with its checks, and a run of claims.

Each model is validated when it is built or loaded, so no result holds NaN or infinity.
"""

from collections import Counter
from enum import StrEnum
from numbers import Real
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, StringConstraints

from cot import stats
from cot.core import Origin
from cot.errors import InputError
from cot.harness.claim import VALID_NAME, Evidence, Paper
from cot.stats import Figure

NOT_SELECTED = "not selected"
CLAIM_TEST = "claim"  # the name of a claim's own test, beside "control", "limit", "limit2", ...


class Status(StrEnum):
    """Ordered from worst to best."""

    FAILS = "fails"
    STALE = "stale"  # a slow recipe's checkpoint no longer matches the code
    NOT_RUN = "not-run"
    UNCONTROLLED = "uncontrolled"  # only a verdict: the test passed, and a control did not run
    HOLDS = "holds"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILS, Status.STALE)


class Drift(StrEnum):
    NEW = "new"
    MOVED = "moved"
    UNCHANGED = "unchanged"


class Schema(pydantic.BaseModel):
    # The plugin is loaded by every run of pytest, so validators are built only when first used.
    model_config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def from_fields(cls, fields: object, prefix: str, error: type[Exception] = InputError) -> Self:
        """Validate `fields`, or raise `error` with `prefix`, the first invalid field and why."""
        try:
            return cls.model_validate(fields)
        except pydantic.ValidationError as validation_error:
            details = validation_error.errors()[0]
        location = ".".join(map(str, details["loc"]))
        if details["type"] == "value_error":  # from a validator below, which names the value
            raise error(f"{prefix} {location}: {details['ctx']['error']}")
        raise error(f"{prefix} {location}: {details['msg']}, got {details['input']!r:.60}")


def _unwrap_scalar(value: Any) -> Any:
    """Convert a numpy or torch scalar to a built-in type."""
    return value.item() if hasattr(value, "item") else value


def _convert_to_axis_value(value: Any) -> int | float | str:
    value = _unwrap_scalar(value)
    if not isinstance(value, Real):  # a category
        return str(value)
    return value if isinstance(value, int) else stats.check_finite(float(value), "an x value")


def _convert_to_figure(value: Any) -> Any:
    value = _unwrap_scalar(value)
    return stats.exact(float(value)) if isinstance(value, Real) else value


def _check_count(figure: Figure) -> Figure:
    if figure.n < 1:
        raise ValueError(f"n must be at least 1, got {figure.n}")
    return figure


def _serialize_plot_value(figure: Figure) -> float | Figure:
    return figure.value if figure == stats.exact(figure.value) else figure


_Name = Annotated[str, StringConstraints(pattern=f"^{VALID_NAME.pattern}$")]
_ValidFigure = Annotated[Figure, BeforeValidator(_convert_to_figure), AfterValidator(_check_count)]
_RecordedFigure = Annotated[_ValidFigure, PlainSerializer(Figure._asdict)]
_PlotValue = Annotated[_ValidFigure, PlainSerializer(_serialize_plot_value)]
_AxisValue = Annotated[int | float | str, BeforeValidator(_convert_to_axis_value)]
_OptionalText = Annotated[str, BeforeValidator(lambda text: text or "")]
Point = tuple[_AxisValue, _PlotValue]


class BarPlot(Schema):
    label: str
    bars: dict[str, _PlotValue]

    @property
    def axis_labels(self) -> list[str]:
        return [self.label]

    @property
    def lines(self) -> dict[str, list[Point]]:
        """The bars as one line, with their names as its x values."""
        return {"bars": list(self.bars.items())}


class LinePlot(Schema):
    x: str
    y: str
    log: _OptionalText = ""
    lines: dict[str, list[Point]]

    @property
    def axis_labels(self) -> list[str]:
        return [self.x, self.y]


Plot = BarPlot | LinePlot


class Transcript(Schema):
    label: str
    prompt: str
    reply: str
    highlight: _OptionalText


class Outcome(Schema):
    """The outcome of running one test. The defaults describe a test that did not run."""

    status: Status = Status.NOT_RUN
    reason: str = NOT_SELECTED
    refuted: bool = False  # an assertion failed, as opposed to any other exception
    skipped: bool = False  # the test skipped itself
    deferred: bool = False  # the default run skipped it, because it is long or needs a download
    figures: dict[_Name, _RecordedFigure] = Field(default_factory=dict)
    plots: list[Plot] = Field(default_factory=list)
    transcripts: list[Transcript] = Field(default_factory=list)
    # The origins of the weights that it loaded, and the recipes of the committed ones.
    weights: list[Origin] = Field(default_factory=list)
    checkpoints: list[str] = Field(default_factory=list)


class BaseResult(Outcome):
    """A test with its outcome."""

    statement: str
    test: str  # the function's name
    source: str
    long: bool = False  # it runs only with --evidence all
    # Never saved: full_results.py sets this when it fills in the ledger's figures.
    from_ledger: bool = Field(default=False, exclude=True)

    @property
    def is_available(self) -> bool:
        """Whether the test ran, or the ledger supplied its figures."""
        return self.from_ledger or self.status is not Status.NOT_RUN


class CheckResult(BaseResult):
    role: Literal["control", "limit"]


class ClaimResult(BaseResult):
    id: _Name
    evidence: Evidence
    scope: str
    chapter: str
    card: bool = False
    sample: str = ""  # describes the sample, if only that was measured
    illustration: str | None = ""  # None if the run did not record it
    real: list[str] = Field(default_factory=list)
    paper: Literal["agrees", "differs"] | None = None
    citation: Paper | None = None
    drift: Drift | None = None  # None if it was not compared with the ledger
    changes: list[str] = Field(default_factory=list)
    checks: list[CheckResult] = Field(default_factory=list)

    @pydantic.model_validator(mode="after")
    def _propagate_check_status(self) -> Self:
        """A claim takes the status of a check that failed, or of a control that skipped itself."""
        for check in self.checks:
            has_failed = check.status.is_failure and not self.status.is_failure
            is_skipped_control = check.role == "control" and check.skipped
            if has_failed or (is_skipped_control and self.status is Status.HOLDS):
                self.status = check.status
                self.reason = f"its {check.role} {check.test}: {check.reason}"
        return self

    @property
    def verdict(self) -> Status:
        """The displayed status. A claim holds only if all of its controls do."""
        controls = [check.status for check in self.checks if check.role == "control"]
        if self.status is Status.HOLDS and set(controls) - {Status.HOLDS}:
            return Status.UNCONTROLLED
        return self.status

    @property
    def label(self) -> str:
        """The verdict, with an asterisk if only a sample was measured."""
        return f"{self.verdict}*" if self.sample and self.status is Status.HOLDS else self.verdict

    @property
    def tests(self) -> dict[str, BaseResult]:
        """The claim's own test and then its checks: "claim", "control", "limit", "limit2", ..."""
        tests: dict[str, BaseResult] = {CLAIM_TEST: self}
        role_counts: Counter[str] = Counter()
        for check in self.checks:
            role_counts[check.role] += 1
            number = role_counts[check.role]
            tests[check.role if number == 1 else f"{check.role}{number}"] = check
        return tests

    @property
    def all_figures(self) -> dict[str, Figure]:
        """Its own figures and those of its checks, which have names such as "control.scratch"."""
        return {
            qualify_name(test_name, name): figure
            for test_name, result in self.tests.items()
            for name, figure in result.figures.items()
        }

    @property
    def needs_download(self) -> bool:
        return self.evidence in ("recorded", "pretrained")

    @property
    def uses_outdated_weights(self) -> bool:
        return any("outdated" in result.weights for result in self.tests.values())

    def with_updates(self, updates: dict[str, dict[str, Any]]) -> ClaimResult:
        """Return a validated copy. `updates` maps test names to their new field values."""
        claim, *checks = (
            dict(result) | updates.get(test_name, {}) for test_name, result in self.tests.items()
        )
        return ClaimResult.model_validate(claim | {"checks": checks})


def qualify_name(test_name: str, name: str) -> str:
    return name if test_name == CLAIM_TEST else f"{test_name}.{name}"


def get_test_name(qualified_name: str) -> str:
    return qualified_name.rpartition(".")[0] or CLAIM_TEST


class Run(Schema):
    seed: int = 0
    retrained: bool = False
    whole: bool = True  # whether every file of claims was collected
    left_out: list[str] = Field(default_factory=list)  # the ledger's ids in the other files
    errors: list[str] = Field(default_factory=list)  # why it did not finish, such as a crash
    predates_lecture_text: bool = False  # its experiments differ from those in the slide text
    claims: list[ClaimResult]
    edited: bool = Field(default=False, exclude=True)  # whether its file had a wrong checksum

    @property
    def failure_count(self) -> int:
        return sum(claim.status.is_failure for claim in self.claims)

    @property
    def has_lecture_weights(self) -> bool:
        return self.seed == 0 and not self.retrained
