"""Convert the files of previous releases to the current format, in memory, as they are loaded.

Two commits wrote format 1: 00e09b0, and bc0f3d3, which added fields. tests/released/ has files that
each of them wrote. Callers still handle what cannot be converted, such as a ledger's partial plots.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations, islice
from math import isfinite
from pathlib import Path
from typing import Any

from cot.errors import InputError
from cot.storage.files import compute_checksum, hash_files, hash_json, hash_text, hash_values

FORMAT_VERSION = 2  # of every file that is written

Json = dict[str, Any]


def check_format(path: Path, version: object) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format {version}; this cot reads 1 to {FORMAT_VERSION}")


def read_json(path: Path, migrate: Callable[[Json], Json] = dict) -> Json:
    """Return a file's content in the current format. `migrate` converts that of format 1."""
    content: Json = json.loads(path.read_bytes())
    check_format(path, content["format"])
    if content["format"] == 1:
        return migrate(content) | {"format": FORMAT_VERSION}
    return content


# Saved runs


def migrate_run(run: Json) -> Json:
    has_left_out = "left_out" in run  # 00e09b0 did not write this field
    checksum_keys = ["seed", "retrained", "whole", "claims"]
    if has_left_out:
        checksum_keys.append("left_out")
    expected_checksum = hash_values(json.dumps([run.get(key) for key in checksum_keys]))
    is_intact = run.pop("checksum", None) == expected_checksum

    run["format"] = FORMAT_VERSION
    run["predates_lecture_text"] = not has_left_out
    for claim in run["claims"]:
        claim.setdefault("illustration", None)  # unknown
        for result in [claim, *claim["checks"]]:
            result["plots"] = [_migrate_plot(plot) for plot in result["plots"]]
    return run | {"checksum": hash_json(run) if is_intact else ""}


def _migrate_plot(plot: Json) -> Json:
    """Format 1 has a point as [x, *figure]. It allowed NaN and infinity, which were never drawn."""
    if "bars" in plot:
        bars = {name: figure for name, figure in plot["bars"].items() if _is_finite(figure)}
        return plot | {"bars": bars}
    lines = {}
    for name, points in plot["lines"].items():
        lines[name] = [[x, figure] for x, *figure in points if _is_finite([x, *figure])]
    return plot | {"lines": lines}


def _is_finite(fields: list[Any]) -> bool:
    return all(isfinite(field) for field in fields if isinstance(field, float))


# Ledgers


def migrate_ledger(ledger: Json) -> Json:
    """Format 1 has no whole plots, but only the y values of some points, or nothing at all."""
    for entry in ledger["claims"].values():
        for measurement in filter(None, [entry, entry.get("sample")]):
            excerpts = measurement.pop("plots", {}).items()
            measurement["plot_excerpts"] = {label: ys for label, ys in excerpts if _is_finite(ys)}
    return ledger


def select_excerpt_points[Point](points: list[Point]) -> list[Point]:
    """Return the points of a line whose y values a format 1 ledger stores."""
    return points[:: 1 + len(points) // 20]


# Checkpoints

# The fields of a recipe and of its config in format 1. The fields of tasks are open-ended.
_FORMAT_1_RECIPE_KEYS = {
    *("steps", "batch_tokens", "muon_lr", "adamw_lr", "weight_decay"),
    *("questions", "samples", "shuffled", "erasing"),
    *("config.layers", "config.width", "config.heads", "config.window", "config.positions"),
}
# Substrings of a recipe's repr, and their spelling in the repr that format 1 hashed.
_FORMAT_1_SPELLING = {
    "'config': {'layers'": "'size': {'layers'",
    "muon_lr": "matrix_rate",
    "adamw_lr": "table_rate",
}
_MAX_FIELD_SUBSETS = 4096


def migrate_checkpoint_notes(notes: Json) -> Json:
    """Format 1 has only a digest of the recipe, and none of the batches after the first four."""
    fingerprint = dict(notes["fingerprint"])
    fingerprint["recipe_digest"] = fingerprint.pop("recipe")
    fingerprint |= {"recipe": {}, "defaults": {}, "batch_schedule": None}
    return {"losses": [], **notes, "fingerprint": fingerprint}


def matches_recipe_digest(recipe_digest: str, fields: Json, default_keys: Collection[str]) -> bool:
    """Return whether `recipe_digest` is format 1's hash of the recipe whose `asdict` is `fields`.

    A field in `default_keys` may postdate the digest, so also try omitting each subset of them.
    """
    base_keys = {key.removeprefix("start.") for key in default_keys}
    candidates = sorted(base_keys - _FORMAT_1_RECIPE_KEYS)
    subsets = chain.from_iterable(combinations(candidates, n) for n in range(len(candidates) + 1))
    for subset in islice(subsets, _MAX_FIELD_SUBSETS):
        omitted = {key for key in default_keys if key.removeprefix("start.") in subset}
        text = repr((_drop_keys(fields, omitted),))
        for spelling, format_1_spelling in _FORMAT_1_SPELLING.items():
            text = text.replace(spelling, format_1_spelling)
        if hash_text(text) == recipe_digest:
            return True
    return False


def _drop_keys(fields: Json, keys: Collection[str], prefix: str = "") -> Json:
    """Return a copy of nested dictionaries without the dotted `keys`."""
    kept = {}
    for name, value in fields.items():
        key = f"{prefix}{name}"
        if key not in keys:
            kept[name] = _drop_keys(value, keys, f"{key}.") if isinstance(value, dict) else value
    return kept


def find_cached_checkpoints(directory: Path, recipe_name: str) -> Iterator[Path]:
    """Yield the files that format 1 may have cached for a recipe. Their names hash its repr."""
    for path in sorted(directory.glob(f"*-{'[0-9a-f]' * 16}.safetensors")):
        if path.name.rpartition("-")[0] == recipe_name:
            yield path


# The output directory of `cot eval`


def migrate_eval_configuration(
    configuration: Json, directory: Path, data_digest: str, questions: Collection[str]
) -> Json:
    """00e09b0 recorded neither the weights nor whether the model reasons.

    Its digest of the data covers the answers as they were parsed then. So the data counts as the
    same if every question that it has answered is in `questions`.
    """
    if "reasoning" in configuration:
        return configuration
    lines = [line for path in directory.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    answered = {json.loads(line).get("question") for line in lines if line.strip()}
    if answered and answered <= set(questions):
        configuration["data"] = data_digest
    return configuration | {"weights": None, "reasoning": False, "thinking": None}


def migrate_eval_row(row: Mapping[str, Any], path: Path) -> Json:
    """In a METHOD.jsonl of 00e09b0, only the file's name gives the method."""
    return {"method": path.stem, "kind": None, **row}


# Output directories, which had no manifest

# By suffix, a substring of every such file that a previous release wrote.
_SIGNATURES = {
    ".html": b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">""",
    ".json": b'{\n "format": ',
    ".jsonl": b'"replies": [',
    ".md": b"| claim | the sentence on the slide | measured |",
    ".png": b"Matplotlib version",
    ".svg": b'<g id="figure_1">',
    ".tex": rb"\newcommand\cotlookup",
    ".whl": b"cot/__init__.py",
    ".zip": b"-py3-none-any.whl",
}


def has_output_signature(path: Path) -> bool:
    """Return whether a previous release wrote `path`. A user may have edited it since."""
    # Every matplotlib plot has the signature, so a plot also needs a neighbouring output.
    siblings = (path.parent / name for name in ("traces.sqlite", "../numbers.json", "../slides.md"))
    if path.suffix in (".png", ".svg") and not any(map(Path.exists, siblings)):
        return False
    return path.suffix in _SIGNATURES and _SIGNATURES[path.suffix] in path.read_bytes()


def is_unedited_output(path: Path) -> bool:
    """Return whether `path` matches format 1's checksum of a deck, notebook or grade table."""
    marker = path.parent / ".written" / compute_checksum(path)
    checksum_file = path.parent / "records" / f"{path.stem}.sha"
    if checksum_file.exists():
        return checksum_file.read_bytes() == hash_files([path]).encode()
    return marker.exists()


def list_report_plots(directory: Path) -> list[str]:
    """Return the plot files of the format 1 report in `directory`, if there is one."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # there is no such report
        numbers = json.loads((directory / "numbers.json").read_bytes())
        if numbers["format"] == 1:
            stems = ["headline", *numbers["plots"]]
            return [f"plots/{stem}.{suffix}" for stem in stems for suffix in ("png", "svg")]
    return []
