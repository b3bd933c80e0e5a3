"""Parse the lecture's source: a Markdown file for each chapter, in `claims/lecture/`.

A chapter has one # title, and a ## title for each slide. Speaker notes are in `::: notes` blocks.
A slide names its claims by references, such as {{figure ID NAME}}, or by <!-- claim: ID -->.
The optional `plan.toml` groups the chapters into lectures. docs/slides.md has an example.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from cot.errors import InputError
from cot.harness.labels import Labels, read_labels
from cot.slides.check.deck import parse_claim_ids
from cot.storage.files import report_corrupt_file
from cot.storage.tables import read_text

REFERENCE = re.compile(r"\{\{\s*(\w+)\s+([\w-]+)([^{}]*)\}\}")  # kind, claim id, argument
_COMMENT = re.compile(r"<!--(.*?)-->", re.DOTALL)
_NOTES = re.compile(r"^:::+ *(?:notes|\{\.notes\}) *\n(.*?)^:::+ *$", re.DOTALL | re.MULTILINE)


class SlideSource(NamedTuple):
    title: str
    body: str
    notes: str
    claim_ids: list[str]  # from its comments and its references
    location: str  # file and line


@dataclass
class Chapter:
    name: str  # the file's stem, such as 02b_bridges
    title: str
    slides: list[SlideSource]
    lecture: str = ""  # such as "Lecture 1: Joining facts"
    minutes: int = 0

    @property
    def number(self) -> str:
        """The numeric prefix of `name`, such as 2b, or an empty string."""
        match = re.match(r"0*(\d+[a-z]?)\b", self.name.replace("_", " "))
        return match[1] if match else ""

    @property
    def heading(self) -> str:
        return f"{self.number}. {self.title}" if self.number else self.title


@dataclass
class LectureSource:
    title: str = "The lecture"
    chapters: list[Chapter] = field(default_factory=list)
    labels: Labels = field(default_factory=Labels)
    is_selection: bool = False  # whether `select_chapters` produced it

    def list_claim_ids(self) -> list[str]:
        slides = [slide for chapter in self.chapters for slide in chapter.slides]
        return list(dict.fromkeys(id for slide in slides for id in slide.claim_ids))

    def select_chapters(self, names: Sequence[str], lecture_number: int | None) -> LectureSource:
        """Keep the chapters in `names` (numbers or file names), and those of `lecture_number`."""
        selected = [self._find_chapter(name) for name in names]
        if lecture_number:
            prefix = f"Lecture {lecture_number}:"
            selected += [chapter for chapter in self.chapters if chapter.lecture.startswith(prefix)]
            if not any(chapter.lecture.startswith(prefix) for chapter in selected):
                raise InputError(f"plan.toml has no lecture {lecture_number}")
        chapters = [chapter for chapter in self.chapters if chapter in selected]
        return replace(self, chapters=chapters, is_selection=True)

    def _find_chapter(self, name: str) -> Chapter:
        query = Path(name).stem.lower().removeprefix("test_").lstrip("0")
        for chapter in self.chapters:
            stem = chapter.name.lower().lstrip("0")
            if query and query in (stem, chapter.number, stem.partition("_")[2]):
                return chapter
        known = ", ".join(chapter.name for chapter in self.chapters) or "none, in claims/lecture"
        raise InputError(f"there is no chapter {name!r}; the chapters are: {known}")


def read_lecture(directory: Path) -> LectureSource:
    """Read the chapters in the order of plan.toml, then the unplanned ones, and figures.toml."""
    unplanned = {path.stem: _read_chapter(path) for path in sorted(directory.glob("*.md"))}
    source = LectureSource(labels=read_labels(directory))
    path = directory / "plan.toml"
    with report_corrupt_file(path, "each [[lectures]] needs a title, and minutes by chapter name"):
        plan = tomllib.loads(read_text(path)) if path.exists() else {}
        source.title = str(plan.get("title", source.title))
        for number, lecture in enumerate(plan.get("lectures", []), 1):
            for name, minutes in lecture["minutes"].items():
                chapter = unplanned.pop(name)
                chapter.lecture = f"Lecture {number}: {lecture['title']}"
                chapter.minutes = int(minutes)
                source.chapters.append(chapter)
    source.chapters += unplanned.values()
    return source


def _read_chapter(path: Path) -> Chapter:
    lines = read_text(path).splitlines()
    # A heading inside a comment starts no slide, and neither does a # inside a code block.
    visible_text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), "\n".join(lines))
    headings = []
    for token, inline in pairwise(MarkdownIt().parse(visible_text)):
        if token.type == "heading_open" and token.tag in ("h1", "h2") and token.map:
            headings.append((token.tag, inline.content, token.map[0], token.map[1]))
    if [tag for tag, *_ in headings] != ["h1"] + ["h2"] * (len(headings) - 1):
        raise InputError(f"{path} must have one # title, and then a ## title for each slide")

    slides = []
    ends = [start for _, _, start, _ in headings[1:]] + [len(lines)]
    for (_, title, start, body_start), end in zip(headings, ends, strict=True):
        slides.append(_parse_slide(title, "\n".join(lines[body_start:end]), f"{path}:{start + 1}"))
    first = slides[0]  # the text below the chapter's title is a slide, unless it is empty
    return Chapter(path.stem, first.title, slides if first.body or first.notes else slides[1:])


def _parse_slide(title: str, text: str, location: str) -> SlideSource:
    ids = [id for comment in _COMMENT.findall(text) for id in parse_claim_ids(comment)]
    text = _COMMENT.sub("", text)
    ids += [id for _, id, _ in REFERENCE.findall(f"{title}\n{text}")]
    if "{{" in REFERENCE.sub("", f"{title}\n{text}"):
        raise InputError(f"{location}: malformed reference; the form is {{{{figure ID NAME}}}}")
    notes = "\n".join(_NOTES.findall(text))
    body = _NOTES.sub("", text)
    return SlideSource(title, body.strip(), notes.strip(), list(dict.fromkeys(ids)), location)
