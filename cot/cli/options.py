"""The types of the options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from cot.core import MAX_VOTE_COUNT

NonNegative = Annotated[int, Parameter(validator=Number(gte=0, lt=2**32))]
Positive = Annotated[int, Parameter(validator=Number(gte=1, lt=2**32))]
SampleCount = Annotated[int, Parameter(validator=Number(gte=1, lte=MAX_VOTE_COUNT))]
Out = Annotated[Path, Parameter(name="--out")]
Precision = Literal["auto", "float32", "bfloat16"]
Device = Annotated[str, Parameter(help="Where the model runs: cpu, cuda or mps.")]
PytestArgument = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]
ClaimsDirectory = Annotated[
    Path | None,
    Parameter(
        name="--claims",
        help="The directory of your own course's claims and recipes. The default is ./claims if "
        "that has a recipes.py, and otherwise the built-in lecture's.",
    ),
]
SavedRun = Annotated[
    Path | None,
    Parameter(
        name="--from", help="Run nothing, and use the run that `cot check --claims-json` saved."
    ),
]
ExerciseNames = Annotated[
    list[str] | None,
    Parameter(consume_multiple=1, help="Use only these exercises (default: all but the labs)."),
]
PrivateDirectory = Annotated[
    Path | None, Parameter(help="A directory of your own exercises, added to the lecture's.")
]
GradingSeed = Annotated[
    int, Parameter(help="The seed of the checks' inputs. A private seed gives unseen inputs.")
]
