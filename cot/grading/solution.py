"""Selects the solution among a student's files, without running or compiling their code."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

lazy import nbformat

from cot.errors import AmbiguousSubmissionError, UnreadableSubmissionError


class Solution(NamedTuple):
    main_file: str  # the file name under which the solution runs
    files: Mapping[str, bytes]  # the main file, unless it is a notebook, and its helper modules
    cells: Sequence[str] | None = None  # a notebook's code cells

    def join_sources(self) -> str:
        modules = [_extract_code(name, content) for name, content in self.files.items()]
        return "\n".join([*(self.cells or []), *modules])


def get_solution_type(name: str) -> str:
    """Return "py", "ipynb", "zip" or "". `Solution.PY` and `solution.py.txt` are "py" too."""
    match = re.search(r"\.(py|ipynb|zip)(\.txt|\.json)?$", name.lower())
    return match[1] if match else ""


def is_source(name: str) -> bool:
    return get_solution_type(name) in ("py", "ipynb")


def is_module(relative_path: str) -> bool:
    """Return whether a solution may import this file, which is at most five directories deep."""
    return bool(re.fullmatch(r"(\w{1,60}/){0,5}\w{1,60}\.py", relative_path))


def has_definition(code: str, function_names: Sequence[str]) -> bool:
    """Return whether `code` defines or assigns any of `function_names` at the top level."""
    names = "|".join(function_names)
    definition = rf"(?:^|\r)(?:def +(?:{names})\b|(?:{names}) *=)"
    return bool(re.search(definition, code, re.MULTILINE))


def _get_stem(name: str) -> str:
    return PurePosixPath(name).name.split(".")[0]


def _read_cells(name: str, content: bytes) -> list[str]:
    reader = nbformat.reader  # outside `try`: a failure of the lazy import is not the student's
    try:
        cells = nbformat.convert(reader.reads(content), 4)["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except Exception as error:  # nbformat raises many exception types
        raise UnreadableSubmissionError(f"{name} is not a valid notebook") from error


def _extract_code(name: str, content: bytes) -> str:
    """Return the code as text to search for ASCII names. Only the worker reports invalid files."""
    if get_solution_type(name) != "ipynb":
        return content.decode("utf-8-sig", "replace")
    try:
        return "\n".join(_read_cells(name, content))
    except UnreadableSubmissionError:
        return ""


def _find_candidates(sources: Mapping[str, str], function_names: Sequence[str]) -> list[str]:
    """Return the files that could be the main file, or all files if none is more likely.

    A candidate defines an exercise's function or is named "solution", and is no test or helper.
    """

    def has_import(name: str, other: str) -> bool:
        if name == other or get_solution_type(other) != "py":
            return False
        module = re.escape(_get_stem(other))
        statement = rf"^[ \t]*(lazy +)?(from|import) +([\w.]+\.)?{module}\b"
        return bool(re.search(statement, sources[name], re.MULTILINE))

    defining = {name for name, code in sources.items() if has_definition(code, function_names)}
    named_solution = {name for name in sources if _get_stem(name).lower() == "solution"}
    likely = [name for name in sources if name in defining or name in named_solution]

    # A file that imports a solution.py with definitions is a test or a demo.
    certain = defining & named_solution
    likely = [name for name in likely if not any(has_import(name, other) for other in certain)]
    # Any other imported file is a helper.
    roots = [name for name in likely if not any(has_import(other, name) for other in likely)]
    return roots or likely or list(sources)


def find_solution(files: Mapping[str, bytes], function_names: Sequence[str]) -> Solution:
    sources = {name: _extract_code(name, files[name]) for name in files if is_source(name)}
    if not sources:
        raise UnreadableSubmissionError("the submission has no .py or .ipynb file")
    candidates = _find_candidates(sources, function_names)
    if len({files[name] for name in candidates}) > 1:
        names = ", ".join(sorted(candidates))
        raise AmbiguousSubmissionError(f"more than one file could be the solution: {names}")

    path = PurePosixPath(candidates[0])
    content = files[candidates[0]]
    prefix = candidates[0].removesuffix(path.name)
    siblings = {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}
    modules = {name: code for name, code in siblings.items() if is_module(name)}
    if get_solution_type(path.name) == "ipynb":
        return Solution("your-notebook.ipynb", modules, _read_cells(path.name, content))
    if not content.strip():
        raise UnreadableSubmissionError(f"{path.name} is empty")
    # Under its own name, a solution such as random.py would shadow a library.
    main_file = "solution.py" if path.name == "solution.py" else "your-solution.py"
    modules.pop(path.name, None)
    modules[main_file] = content
    return Solution(main_file, modules)
