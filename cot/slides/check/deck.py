"""A deck in any format, reduced to each slide's visible text and the claims that it names.

>>> parse_claim_ids("Ask the audience first. claim: leader-bridge, unseen-combinations")
['leader-bridge', 'unseen-combinations']
>>> parse_claim_ids("Our main claim: chain-of-thought helps")
[]
"""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from cot.errors import InputError
from cot.harness.claim import VALID_NAME
from cot.storage.tables import read_text

# The module of this package that reads each format. Only the one in use is imported.
_READER_MODULES = {".tex": "latex", ".md": "markdown", ".qmd": "markdown", ".pptx": "powerpoint"}
_UNSUPPORTED_SUFFIXES = (".pdf", ".ppt", ".odp", ".key", ".html", ".rmd", ".typ")
MAX_CHARACTERS = 5_000_000  # in a deck's text, with its included files
MAX_DEPTH = 10  # of nested includes, and of nested macros
URL = re.compile(r"\bdata:[\w/+]+;base64,[\w+/=]*|\bhttps?://[^\s{}()<>\"']*")

_ID = VALID_NAME.pattern
_COMPOUND = r"[a-z0-9]++(?:[-_][a-z0-9]++)++"  # an id of several words, which is seldom prose
_COMPOUNDS = rf"{_COMPOUND}(?:(?: and |[ ,;])+{_COMPOUND}|[ ,;]*\n[-•* ]*{_COMPOUND}(?= *$| *,))*"
_CLAIM_DIRECTIVE = re.compile(
    rf"^\W*claims? ?: ?({_ID}(?:(?: ?[,;] ?| and ){_ID})*)[ .]*$(?!\n[-•* ]*{_COMPOUND})"
    rf"|^\W*claims? ?:[-•*\s]*({_COMPOUNDS})"
    rf"|\bclaims? ?:[-•*\s]*({_COMPOUNDS})(?! ?\w)",
    re.MULTILINE,
)


class Line(NamedTuple):
    location: str  # such as "deck.tex:12"
    text: str  # may contain the markers of `tables.py`


class Slide(NamedTuple):
    location: str
    lines: list[Line]
    claim_ids: list[str]


class Deck(NamedTuple):
    slides: list[Slide]
    missing_includes: list[Line]  # the text is the file's name


def is_deck(argument: str) -> bool:
    suffixes = (*_READER_MODULES, *_UNSUPPORTED_SUFFIXES)
    return not argument.startswith("-") and Path(argument).suffix.lower() in suffixes


def read_deck(path: Path) -> Deck:
    module_name = _READER_MODULES.get(path.suffix.lower())
    if not module_name:
        raise InputError(f"{path} cannot be read; a deck is a {', '.join(_READER_MODULES)} file")
    deck: Deck = import_module(f"cot.slides.check.{module_name}").read_deck(path)
    return deck


def parse_claim_ids(comment: str) -> list[str]:
    """Return the ids after each "claim:" in a comment or in speaker notes."""
    text = re.sub("[\u2010-\u2013]", "-", re.sub(r"[`*\\]", "", comment.lower()))
    text = re.sub(r"[^\S\n]+", " ", text)
    id_lists = " ".join(group for groups in _CLAIM_DIRECTIVE.findall(text) for group in groups)
    return [id for id in re.findall(_ID, id_lists) if id != "and"]


def erase_match(match: re.Match[str]) -> str:
    """A replacement for `re.sub` that preserves line numbers."""
    return " " + "\n" * match[0].count("\n")


def read_source_lines(root: Path, include: re.Pattern[str]) -> tuple[list[Line], list[Line]]:
    """Return the lines of `root` with each match of `include` expanded, and the missing files."""
    missing_includes = []

    def iterate_lines(path: Path, depth: int) -> Iterator[Line]:
        if depth > MAX_DEPTH:
            raise InputError(f"{path} includes itself, or nests includes over {MAX_DEPTH} deep")
        content = URL.sub("", read_text(path))  # a URL may be very long, or contain a %
        for line_number, text in enumerate(re.split(r"\r\n?|\n", content), 1):
            location = f"{path}:{line_number}"
            while match := include.match(text):
                yield Line(location, match["before"])
                name = match["name"].replace("}{", "/").strip("{} ")
                candidates = [root.parent / (name + path.suffix), root.parent / name]
                if included_path := next(filter(Path.is_file, candidates), None):
                    yield from iterate_lines(included_path, depth + 1)
                elif Path(name).stem != "numbers":  # the report's numbers.tex needs no check
                    missing_includes.append(Line(location, name))
                text = text[match.end() :]
            yield Line(location, text)

    lines = []
    size = 0
    for line in iterate_lines(root, depth=0):
        lines.append(line)
        size += 1 + len(line.text)
        if size > MAX_CHARACTERS:
            raise InputError(f"{root} exceeds the limit of {MAX_CHARACTERS:,} characters")
    return lines, missing_includes


def attach_locations(text: str, source_lines: list[Line], start: int) -> list[Line]:
    """Split `text`, which was derived from `source_lines[start:]`, into lines."""
    pairs = zip(source_lines[start : start + text.count("\n") + 1], text.split("\n"), strict=False)
    return [Line(source_line.location, line_text) for source_line, line_text in pairs]
