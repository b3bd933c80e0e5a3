"""Read a PowerPoint deck: its text, tables, equations and SmartArt, but no chart or picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from pptx import Presentation
from pptx.exc import PythonPptxError
from pptx.oxml import parse_xml

from cot.errors import InputError
from cot.slides.check.deck import URL, Deck, Line, Slide, parse_claim_ids
from cot.slides.check.tables import CELL, MERGED, ROW, TABLE


def read_deck(path: Path) -> Deck:
    try:
        with path.open("rb") as file:
            presentation = Presentation(file)
    except (PythonPptxError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a PowerPoint file, or is corrupt or encrypted") from error

    slides = []
    for number, slide in enumerate(presentation.slides, 1):
        if slide.element.get("show") in ("0", "false"):  # a hidden slide
            continue
        location = f"{path}, slide {number}"
        paragraphs = list(_extract_text(slide.element))
        notes: list[str] = []
        for relationship in slide.part.rels.values():
            kind = relationship.reltype.rpartition("/")[2]
            if kind == "diagramData":
                paragraphs += _extract_text(parse_xml(relationship.target_part.blob))
            elif kind in ("notesSlide", "comments"):
                notes += _extract_text(parse_xml(relationship.target_part.blob))
        lines = [Line(location, URL.sub("", line)) for text in paragraphs for line in (text, "")]
        slides.append(Slide(location, lines, parse_claim_ids("\n".join(notes))))
    return Deck(slides, missing_includes=[])


def _get_tag(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]  # without its namespace


def _extract_text(element: Any) -> Iterator[str]:
    """Yield the text of each paragraph below an XML element. A table is one paragraph."""
    tag = _get_tag(element)
    if tag == "tr":
        cells = element.findall("{*}tc")
        texts = [MERGED if cell.get("hMerge") else " ".join(_extract_text(cell)) for cell in cells]
        yield CELL.join(texts) + ROW
    elif tag == "tbl":
        yield TABLE + "".join(row for child in element for row in _extract_text(child)) + TABLE
    elif tag in ("p", "text"):  # a legacy comment has a plain `text` element
        runs = element.iter("{*}t", "{*}text", "{*}br")
        yield "".join("\n" if _get_tag(run) == "br" else run.text or "" for run in runs)
    elif tag != "Fallback":  # which duplicates an equation as a picture
        for child in element:
            yield from _extract_text(child)
