"""The plugin's pytest options, which must not conflict with those of any other project.

pytest has one namespace for the options of all plugins, and loads this one in every run. So they
are declared as `--cot-seed` and so on, and `--seed` is translated only where it is unambiguous.

>>> add_prefix(["--seed=3", "-v", "--slow"])
['--cot-seed=3', '-v', '--cot-slow']
"""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

lazy import pytest

SHORT_NAMES = (
    *("--retrain", "--seed", "--slow", "--device", "--precision"),
    *("--evidence", "--claim", "--claims-json", "--strict-drift", "--accept"),
    *("--solution", "--exercise", "--exercises"),
)


def declare_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("cot", "chain-of-thought claims (cot- may be omitted, as in --seed 3)")
    add = group.addoption
    add_flag = partial(add, action="store_true")

    add_flag("--cot-retrain", help="train the models from scratch, into the user cache")
    add("--cot-seed", type=int, metavar="N", help="seed the training data and weights (default: 0)")
    add_flag("--cot-slow", help="also train recipes that take over a minute")
    add("--cot-device", default="cpu", help="run the models on cpu (the default), cuda or mps")
    add(
        "--cot-precision",
        default="auto",
        choices=["auto", "float32", "bfloat16"],
        help="the dtype for training; auto selects the faster one on this device",
    )

    add(
        "--cot-evidence",
        default="quick",
        choices=["quick", "quotable", "all"],
        help="quick measures a long claim on a small sample, and quotable skips it; "
        "all measures it in full, and downloads what a claim needs",
    )
    add(
        "--cot-claim",
        action="append",
        metavar="ID",
        help="run only this claim, with its controls and limits; can be repeated",
    )
    add("--cot-claims-json", metavar="FILE", help="save every verdict and figure in this file")
    add_flag("--cot-strict-drift", help="fail if the claims differ from the ledger")
    add_flag("--cot-accept", help="write this run's figures into the ledger")

    add("--cot-solution", type=Path, metavar="FILE", help="check a student's solution")
    add(
        "--cot-exercise",
        action="extend",
        nargs="+",
        metavar="NAME",
        help="check only these exercises",
    )
    add("--cot-exercises", type=Path, metavar="DIR", help="add the exercises in this directory")


def get_option_name(argument: str) -> str:
    return argument.partition("=")[0]


def add_prefix(arguments: Sequence[str], names: Collection[str] = SHORT_NAMES) -> list[str]:
    return [
        f"--cot-{argument[2:]}" if get_option_name(argument) in names else argument
        for argument in arguments
    ]


def translate_options(
    arguments: list[str], parser: pytest.Parser, invocation: pytest.Config.InvocationParams
) -> list[str]:
    """Prefix each short name that no other plugin declares, or that was typed to run claims."""
    if not any(get_option_name(argument) in SHORT_NAMES for argument in arguments):
        return arguments
    parsed, unknown = parser.parse_known_and_unknown_args(arguments)
    arguments = add_prefix(arguments, set(map(get_option_name, unknown)) & set(SHORT_NAMES))

    paths = [invocation.dir / path.partition("::")[0] for path in parsed.file_or_dir]
    directories = [path if path.is_dir() else path.parent for path in paths if path.exists()]
    if not any(map(_contains_claims, directories)):
        return arguments
    addopts_count = len(arguments) - len(invocation.args)  # pytest prepends a project's addopts
    return arguments[:addopts_count] + add_prefix(arguments[addopts_count:])


def _contains_claims(directory: Path) -> bool:
    """Return whether it or its parent is named `claims`, and a file in it imports the harness."""
    if "claims" not in (directory.name, directory.parent.name):
        return False
    pattern = re.compile(rb"^(lazy )?(from|import) cot\.(harness|grading)\b", re.MULTILINE)
    return any(pattern.search(file.read_bytes()) for file in directory.glob("*.py"))
