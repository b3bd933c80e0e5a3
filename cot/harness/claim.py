"""The decorators that mark a test as a claim, or as one of a claim's checks.

A claim is a test whose docstring is a sentence of the lecture. Its checks are further tests with
the same id: controls, in which the effect must be absent, and limits, which show where it ends.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from cot.errors import InputError

# Claim ids and figure names are used in file names and in LaTeX macros.
VALID_NAME = re.compile(r"[a-z0-9]+(?:[-_][a-z0-9]+)*")

Evidence = Literal["exact", "trained", "recorded", "pretrained"]
TestFunction = Callable[..., None]


@dataclass(frozen=True)
class Paper:
    """A published finding, and whether the claim reproduces it."""

    source: str
    finding: str
    # `agrees` requires the same contrast for the same reason. Any other result `differs`.
    verdict: Literal["agrees", "differs"]
    checked: bool = False  # whether `finding` was compared with the paper's text


@dataclass(frozen=True)
class Declaration:
    """The metadata of a claim or a check. As a decorator, it attaches itself to the test."""

    id: str
    role: Literal["claim", "control", "limit"]
    evidence: Evidence | None = None
    scope: str = ""
    paper: Paper | None = None
    long: bool = False
    illustration: str = ""
    real: Sequence[str] = ()
    sample: str = ""

    def __call__[Test: TestFunction](self, test: Test) -> Test:
        if not VALID_NAME.fullmatch(self.id):
            raise InputError(f"id must be lower-case words joined by hyphens, got {self.id!r}")
        if not inspect.getdoc(test):
            raise InputError(f"{test.__name__} needs a docstring: the sentence that it checks")
        if not test.__name__.startswith("test"):
            raise InputError(f"pytest would never run {test.__name__}; begin its name with test_")
        vars(test)["declaration"] = self
        return test


def claim(
    id: str,
    *,
    evidence: Evidence,
    scope: str,
    paper: Paper | None = None,
    long: bool = False,
    illustration: str = "",
    real: Sequence[str] = (),
    sample: str = "",
) -> Declaration:
    """Mark a test as a sentence of the lecture.

    A `long` claim runs only with `--evidence all`. To include it in the default run, pass `sample`
    instead: a description of the subset measured there (see sample.py). `illustration` states what
    was built in, if the effect was. `real` lists the ids of the same finding on real models.
    """
    if evidence not in get_args(Evidence):
        raise InputError(f"evidence must be one of {get_args(Evidence)}, got {evidence!r}")
    if paper and paper.verdict not in ("agrees", "differs"):
        raise InputError(f"a paper's verdict must be agrees or differs, got {paper.verdict!r}")
    if illustration and paper and paper.verdict == "agrees":
        raise InputError(f"{id} is an illustration, so it cannot agree with a paper; use differs")
    if not isinstance(illustration, str):
        raise InputError(f"illustration must state what was built in, got {illustration!r}")
    real = [real] if isinstance(real, str) else real
    return Declaration(id, "claim", evidence, scope, paper, long, illustration, real, sample)


def control(id: str, *, long: bool = False) -> Declaration:
    """Mark a test that repeats the claim's measurement where its effect must be absent."""
    return Declaration(id, "control", long=long)


def limit(id: str, *, long: bool = False) -> Declaration:
    """Mark a test that shows where the claim stops being true."""
    return Declaration(id, "limit", long=long)


def get_declaration(test: object) -> Declaration | None:
    """Return the declaration of a decorated test function, and None for any other object."""
    declaration = vars(test).get("declaration") if inspect.isfunction(test) else None
    return declaration if isinstance(declaration, Declaration) else None
