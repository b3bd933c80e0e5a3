"""The ledger: a JSON file of each claim's sentences, figures and plots, as they were accepted.

`drift.py` compares every run with it, and `accept.py` writes a run into it.
"""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from cot.harness.results import Plot, Schema, Transcript, get_test_name
from cot.stats import Figure, Kind
from cot.storage.files import report_corrupt_file, write_atomically
from cot.storage.migrations import FORMAT_VERSION, migrate_ledger, read_json

FILE_NAME = "ledger.json"


class AcceptedFigure(Schema):
    value: float
    n: int = Field(ge=1)
    low: float
    high: float
    kind: Kind
    tolerance: float = Field(ge=0)  # for retrained weights
    runs: int  # in the sweep that measured the tolerance

    @property
    def figure(self) -> Figure:
        return Figure(self.value, self.n, self.low, self.high, self.kind)


class AcceptedTest(Schema):
    statement: str
    code: str  # a digest of the test function
    checkpoints: dict[str, str] = Field(default_factory=dict)  # digests, by recipe name
    plots: list[Plot] = Field(default_factory=list)
    transcripts: list[Transcript] = Field(default_factory=list)


class Measurement(Schema):
    """A claim with its checks, as it was accepted."""

    statement: str
    figures: dict[str, AcceptedFigure]  # by names such as "scratch" and "control.scratch"
    # By names such as "claim" and "control". A test that was accepted in format 1 is not here, and
    # has some y values of each line in `plot_excerpts`, by labels such as "control.plot-1: chain".
    tests: dict[str, AcceptedTest] = Field(default_factory=dict)
    plot_excerpts: dict[str, list[float]] = Field(default_factory=dict)

    @property
    def test_names(self) -> set[str]:
        """Includes the tests that were accepted in format 1, which have only figures."""
        return {*self.tests, *map(get_test_name, self.figures)}

    def get_figures(self, test_name: str) -> dict[str, Figure]:
        """Return one test's figures, by their unqualified names."""
        return {
            name.rpartition(".")[2]: accepted.figure
            for name, accepted in self.figures.items()
            if get_test_name(name) == test_name
        }


class Entry(Measurement):
    """The claim measured in full, and on its sample if it has one."""

    sample: Measurement | None = None
    # The tests that have not been measured in full since a change to the claim was accepted.
    outdated: list[str] = Field(default_factory=list)


class _LedgerFile(Schema):
    format: int
    claims: dict[str, Entry]


Ledger = dict[str, Entry]  # by claim id


def find_ledger_path(test_directory: Path, root: Path) -> Path:
    """Search upwards to `root` for a ledger, or for a directory named `claims` to create one in."""
    for directory in (test_directory, *test_directory.parents):
        if (directory / FILE_NAME).exists() or directory.name == "claims":
            return directory / FILE_NAME
        if directory == root:
            break
    return test_directory / FILE_NAME


def read_ledger(path: Path) -> Ledger:
    if not path.exists():
        return {}
    hint = "restore the ledger from version control, or delete it and run with --accept"
    with report_corrupt_file(path, hint):
        content = read_json(path, migrate_ledger)
        return _LedgerFile.from_fields(content, "invalid", ValueError).claims


def write_ledger(path: Path, ledger: Ledger) -> None:
    write_atomically(path, serialize_ledger(ledger).encode(errors="backslashreplace"))


def serialize_ledger(ledger: Ledger) -> str:
    claims = {id: ledger[id].model_dump(exclude_defaults=True) for id in sorted(ledger)}
    return _format_json({"format": FORMAT_VERSION, "claims": claims}) + "\n"


def _format_json(value: Any, indent: str = "") -> str:
    """Put each figure, transcript and plotted line on one line, to keep diffs readable."""
    inner = f"{indent}  "
    if isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values()):
        lines = []
        for key, item in value.items():
            lines.append(f"{inner}{_format_json(key)}: {_format_json(item, inner)}")
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        lines = [inner + _format_json(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)
