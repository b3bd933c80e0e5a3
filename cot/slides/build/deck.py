"""Write the slides as Markdown for Pandoc and Quarto, and convert them if Pandoc is installed."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import wrap
from typing import Any

from pptx import Presentation
from pptx.util import Inches
from tqdm import tqdm

from cot.documents.plots import render_plot
from cot.errors import InputError
from cot.harness.provenance import describe_provenance, list_draft_reasons
from cot.harness.results import Run, Transcript
from cot.harness.table import escape_markdown
from cot.slides.build.charts import Picture, list_charts
from cot.slides.build.reference_resolver import Block, Lecture, ResolvedSlide, resolve_lecture
from cot.slides.build.source_parser import Chapter, LectureSource, SlideSource
from cot.storage.outputs import OutputDirectory
from cot.storage.tables import escape_control_characters

DECK_FILES = ["slides.md", "slides.tex", "slides.pptx"]
_PICTURE_PATH = "pictures/{}.png"
# A slide's capacity, at a font size that is legible in a lecture hall.
_CODE_COLUMNS = 53
_PROSE_COLUMNS = 74
_MAX_LINES = 13
_PARAGRAPH_GAP = 0.4  # in lines

_FRONT_MATTER = """\
---
title: {title}
subtitle: {subtitle}
aspectratio: 169
fontsize: 12pt
header-includes: |
  ```{{=latex}}
  \\usepackage{{caption}}
  \\captionsetup{{labelformat=empty}}
  \\setbeamertemplate{{footline}}[frame number]
  \\setbeamertemplate{{section page}}{{\\centering\\Large\\structure{{\\insertsection}}\\par}}
  ```
---"""


def build_slides(source: LectureSource, run: Run, outputs: OutputDirectory) -> Lecture:
    if not source.is_selection:
        source = _add_other_claims(source, run)
    lecture = resolve_lecture(source, run)
    if not lecture.chapters:
        causes = "\n".join(lecture.errors) or "add --evidence all, or choose other chapters"
        raise InputError(f"this run has no result for any of these slides: {causes}")

    blocks = [block for _, slides in lecture.chapters for slide in slides for block in slide.blocks]
    pictures = {
        _PICTURE_PATH.format(block.name): block for block in blocks if isinstance(block, Picture)
    }
    outputs.check_conflicts(pictures)
    for name, picture in tqdm(pictures.items(), "pictures", leave=False, unit="picture", delay=1):
        outputs.write_file(name, render_plot(picture.draw(), "png"))

    markdown_path = outputs.write_file("slides.md", _format_markdown(source.title, lecture, run))
    for name in DECK_FILES[1:]:
        outputs.remove_file(name)  # it would keep stale figures if Pandoc is absent or fails
    if shutil.which("pandoc"):
        outputs.write_file("slides.tex", _convert_to_beamer(markdown_path))
        outputs.write_file("slides.pptx", _convert_to_powerpoint(markdown_path))
    return lecture


def _add_other_claims(source: LectureSource, run: Run) -> LectureSource:
    """For each claim that no slide names, add a slide with its statement and one for each plot."""
    named_ids = source.list_claim_ids()
    chapters: dict[str, Chapter] = {}
    for claim in run.claims:
        if (id := claim.id) not in named_ids:
            title = escape_markdown(claim.chapter)
            chapter = chapters.setdefault(title, Chapter("", title, []))
            plot_count = len(list_charts(claim, run, source.labels))
            references = [f"sentence {id}", *(f"plot {id} {n + 1}" for n in range(plot_count))]
            heading = re.sub("[-_]", " ", id).capitalize()
            for reference in references:
                chapter.slides.append(SlideSource(heading, "{{" + reference + "}}", "", [id], id))
    return replace(source, chapters=[*source.chapters, *chapters.values()])


def _format_markdown(title: str, lecture: Lecture, run: Run) -> str:
    subtitle = "Every claim is a test"
    if reasons := list_draft_reasons(run):
        subtitle = f"Draft. Not the lecture's numbers: {'; '.join(reasons)}."
    paragraphs = [_FRONT_MATTER.format(title=json.dumps(title), subtitle=json.dumps(subtitle))]
    for lecture_title, group in groupby(lecture.chapters, key=lambda pair: pair[0].lecture):
        chapters = list(group)
        if lecture_title:
            agenda = [f"- {chapter.title} ({chapter.minutes} minutes)" for chapter, _ in chapters]
            paragraphs += [f"# {lecture_title}", "## Today", "\n".join(agenda)]
        for chapter, slides in chapters:
            paragraphs.append(f"# {chapter.heading}")
            for slide in slides:
                paragraphs += _format_slide(slide)
    return "\n\n".join(paragraphs) + "\n"


def _format_slide(slide: ResolvedSlide) -> Iterator[str]:
    yield f"## {slide.title}"
    line_limits = _allocate_transcript_lines(slide.blocks)
    for block in slide.blocks:
        if isinstance(block, Picture):
            yield f"![{escape_markdown(block.caption)}]({_PICTURE_PATH.format(block.name)})"
        elif isinstance(block, Transcript):
            yield _format_transcript(block, line_limits.pop(0))
        else:
            yield block
    notes = [slide.notes] if slide.notes else []
    for claim in slide.claims:
        # For `cot check`. Unlike a comment, a note survives conversion to Beamer and PowerPoint.
        notes.append(f"claim: {claim.id}")
        statement = f"The tested sentence ({claim.label}): {claim.statement} {claim.scope}"
        notes.append(escape_markdown(f"{statement} {describe_provenance(claim)}".strip()))
    if notes:
        yield "::: notes\n" + "\n\n".join(notes) + "\n:::"


def _wrap_transcript(transcript: Transcript) -> list[str]:
    """If it exceeds one line, start a new line for each few-shot example and for the reply."""
    text = transcript.prompt + transcript.reply
    if len(text) > _CODE_COLUMNS:
        text = transcript.prompt.replace(" ; ", " ;\n") + "\n" + transcript.reply.strip()
    lines = [escape_control_characters(line) for line in text.strip().splitlines()]
    return [part for line in lines for part in wrap(line, _CODE_COLUMNS, break_on_hyphens=False)]


def _allocate_transcript_lines(blocks: Sequence[Block]) -> list[int]:
    """Return each transcript's line limit, shortening the longest until the slide fits."""
    transcripts = [block for block in blocks if isinstance(block, Transcript)]
    texts = [block for block in blocks if isinstance(block, str)]
    texts += [transcript.label for transcript in transcripts]
    capacity = _MAX_LINES - sum(len(wrap(text, _PROSE_COLUMNS)) + _PARAGRAPH_GAP for text in texts)
    limits = [len(_wrap_transcript(transcript)) for transcript in transcripts]
    while sum(limits) > capacity and max(limits, default=0) > 3:
        limits[limits.index(max(limits))] -= 1
    return limits


def _format_transcript(transcript: Transcript, max_lines: int) -> str:
    """Use a code span for each line: in LaTeX, a code block's own content could terminate it."""
    lines = _wrap_transcript(transcript)
    if len(lines) > max_lines:
        lines = [*lines[: max_lines // 2], "[...]", *lines[len(lines) - (max_lines - 1) // 2 :]]
    rows = [f"| *{escape_markdown(' '.join(transcript.label.split()) or 'A transcript')}*"]
    for line in lines:
        if transcript.highlight and transcript.highlight in line:
            before, highlight, after = map(_format_code_span, line.rpartition(transcript.highlight))
            rows.append(f"| {before}**{highlight}**{after}")
        else:
            rows.append(f"| {_format_code_span(line)}")
    return "\n".join(rows)


def _format_code_span(text: str) -> str:
    text = text.replace(" ", "\N{NO-BREAK SPACE}")  # Markdown strips spaces at a span's ends
    backtick_count = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (backtick_count + 1)
    padding = " " if backtick_count else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _convert_to_beamer(path: Path) -> bytes:
    options = ["--to=beamer", "--standalone", "--slide-level=2", "--wrap=none", "--no-highlight"]
    return _run_pandoc([path.name, *options], path.parent)


def _convert_to_powerpoint(path: Path) -> bytes:
    default_template = _run_pandoc(["--print-default-data-file", "reference.pptx"], path.parent)
    template = Presentation(BytesIO(default_template))
    _apply_styles(template)
    with TemporaryDirectory() as directory:
        template_path = f"{directory}/reference.pptx"
        template.save(template_path)
        options = ["--to=pptx", "--slide-level=2", f"--reference-doc={template_path}", "--output=-"]
        return _run_pandoc([path.name, *options], path.parent)


def _run_pandoc(arguments: list[str], directory: Path) -> bytes:
    process = subprocess.run(["pandoc", *arguments], cwd=directory, capture_output=True)
    if process.returncode:
        raise InputError(f"pandoc failed: {process.stderr.decode(errors='replace')}")
    return process.stdout


def _apply_styles(template: Any) -> None:
    """Widen the placeholders for plots, and put a picture below its text instead of beside it."""
    master = template.slide_master
    get_layout = template.slide_layouts.get_by_name
    # Font sizes are in 1/100 pt. On this 10-inch slide, 20 pt is as large as 27 pt on the default.
    _set_attributes(master, ".//p:titleStyle/a:lvl1pPr", algn="l")
    _set_attributes(master, ".//p:titleStyle/*/a:defRPr", b="1", sz="2600")
    _set_attributes(master, ".//p:bodyStyle/*/a:defRPr", sz="2000")
    _set_attributes(master, ".//p:bodyStyle/*/a:spcBef/a:spcPct", val="45000")  # 45% of a line
    _set_attributes(master, ".//p:otherStyle/*/a:defRPr", sz="1800")
    _set_attributes(template, "p:defaultTextStyle/*/a:defRPr", sz="1800")  # tables and captions
    _set_attributes(get_layout("Section Header"), ".//a:defRPr", cap="none")
    _set_position(master.placeholders[0], top=0.2, height=0.7)
    _set_position(master.placeholders[1], top=0.95, height=4.35)

    heading, subtitle, *_ = get_layout("Title Slide").placeholders
    _set_position(heading, top=1.6, height=1.2)
    _set_position(subtitle, top=2.8, height=1.8)
    for style in subtitle.element.xpath(".//a:lstStyle/a:lvl1pPr"):
        style.set("algn", "l")
        style.remove(style[-1])  # a pale grey, in which "Draft" would be missed

    title, picture, text, *_ = get_layout("Content with Caption").placeholders
    for shape, top, height in ((title, 0.2, 0.7), (text, 0.95, 2.2), (picture, 3.15, 2.3)):
        _set_position(shape, top, height)
        for style in shape.element.xpath(".//a:lstStyle/* | .//a:bodyPr"):
            style.clear()  # inherit from the master


def _set_attributes(parent: Any, xpath: str, **attributes: str) -> None:
    for element in parent.element.xpath(xpath):
        element.attrib.update(attributes)


def _set_position(shape: Any, top: float, height: float) -> None:
    shape.left = Inches(0.4)
    shape.width = Inches(9.2)
    shape.top = Inches(top)
    shape.height = Inches(height)
