"""Read a Pandoc, Quarto, Marp or reveal.js deck. Every transformation preserves line numbers."""

import html
import re
from collections import Counter
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from cot.slides.check import deck, latex
from cot.slides.check.deck import Deck, Line, Slide, erase_match, parse_claim_ids
from cot.slides.check.mentions import find_slide_mentions
from cot.slides.check.tables import CELL, MERGED, ROW, TABLE

_INCLUDE = re.compile(r"(?P<before>) *\{\{< *include +(?P<name>[^>]+?) *>\}\}")
_FRONT_MATTER = re.compile(r"\A\s*---+ *\n(?=[\w#]).*?\n(?:---+|\.\.\.) *$", re.S | re.M)
_HIDDEN = re.compile(
    r"(?P<code>`[^`\n]+`)"  # matched only so that no comment starts inside it
    r"|<!--(?P<comment>.*?)(?:-->|\Z)"
    r"|<aside class=.notes.>(?P<notes>.*?)(?:</aside>|\Z)"
    r"|^(?:Notes?:|\?\?\?)(?P<reveal_notes>.*?)(?=^--|^#|<!--|<aside|\Z)"
    r"|^\[[/\w]+\]: *(?:#|<>) *(?P<link>[^\n]*)"
    r"|<(?:style|script)\b.*?(?:</(?:style|script)>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_NEXT_HEADING = re.compile(r"[ \n]*\n#")
_MATH = re.compile(r"\$\$[^$]+\$\$|\$(?=\S)[^$\n]*[^$\s]\$(?!\d)|\\[A-Za-z]+(?:\{[^{}\n]*\})+")
_ATTRIBUTES = re.compile(r"\{[^{}\n]*\w=[^{}\n]*\}")  # such as {width=50%}
_TABLE_RULE = re.compile(r"[ |+]*+[-=:]++(?:[ |+]++[-=:]++)++[ |+]*+")
_COLSPAN = re.compile(r"colspan=.?(\d\d?)[^<>]*>.*?</t[dh]>")
_TAG = re.compile(r"<(/?[A-Za-z]\w*)[^<>]*>")
_TAG_MARKERS = {"table": TABLE, "/table": TABLE, "/tr": ROW, "/td": CELL, "/th": CELL}
_PARSER = MarkdownIt().disable(["code", "reference"])  # indented lines and footnotes are visible


class _ClaimDirective(NamedTuple):
    line: int
    ids: list[str]
    heading_line: int | None  # of the next heading, if only empty lines precede it


def read_deck(path: Path) -> Deck:
    lines, missing_includes = deck.read_source_lines(path, _INCLUDE)
    text = "\n".join(line.text for line in lines)
    front_matter = _FRONT_MATTER.match(text)
    text = _convert_divs(_FRONT_MATTER.sub(erase_match, text, count=1))
    text, directives = _extract_directives(text)
    text = _MATH.sub(lambda math: html.escape(latex.convert_to_text(math[0])), text)
    text = re.sub(r"\\[,; ]", " ", _ATTRIBUTES.sub("", text))  # LaTeX's thin spaces
    text = re.sub(r"(?<=\n\n)-- *$", "---", text, flags=re.MULTILINE)  # reveal's vertical slides
    tokens = _PARSER.parse(_mark_tables(text))
    slide_level = _infer_slide_level(front_matter[0] if front_matter else "", tokens)

    slides = [Slide(lines[0].location, [], [])]
    slide_by_line = {0: slides[0]}
    for token in tokens:
        start = token.map[0] if token.map else 0
        is_title = token.type == "heading_open" and int(token.tag[1]) <= slide_level
        # A title directly after a horizontal rule does not start a second slide.
        if token.level == 0 and (token.type == "hr" or (is_title and slides[-1].lines)):
            slides.append(Slide(lines[start].location, [], []))
            slide_by_line.setdefault(start, slides[-1])
        elif token.content:
            paragraph = deck.attach_locations(_extract_text(token).rstrip("\n"), lines, start)
            slides[-1].lines.extend([*paragraph, Line(paragraph[-1].location, "")])
    for line in range(1, len(lines)):
        slide_by_line.setdefault(line, slide_by_line[line - 1])

    # A directive applies to the slide that contains it, unless it precedes the next heading.
    # Empty lines may separate the two only if every directive of the deck is written that way.
    first_has_no_numbers = directives and not find_slide_mentions(slide_by_line[directives[0].line])
    all_precede = first_has_no_numbers and all(directive.heading_line for directive in directives)
    for line, ids, heading_line in directives:
        if heading_line and (all_precede or heading_line == line + 1):
            line = heading_line
        slide_by_line[line].claim_ids.extend(ids)
    return Deck(slides, missing_includes)


def _infer_slide_level(front_matter: str, tokens: list[Token]) -> int:
    """Return the deepest heading level that starts a slide."""
    if setting := re.search(r"(?:slide-level|headingDivider): *(\d)", front_matter):
        return int(setting[1])
    if re.search(r"marp: *true", front_matter):
        return 0
    # Pandoc uses the highest level that has content directly below it. We use the most frequent,
    # so that one line below the deck's title does not merge all slides into one.
    blocks = [token for token in tokens if token.level == 0 and token.nesting >= 0]
    tags = [a.tag for a, b in pairwise(blocks) if a.type == "heading_open" != b.type]
    counts = Counter(sorted(tags))
    modal_tag = max(counts, key=counts.__getitem__, default="h2")
    if modal_tag == "h1" and counts["h1"] > 1:
        return 1
    return 3 if modal_tag == "h3" and "h2" not in counts else 2


def _convert_divs(text: str) -> str:
    """Convert Pandoc's notes and hidden divs to <aside>. A heading in any div starts no slide."""
    hidden_flags: list[bool] = []  # a stack, with an entry for each open div
    lines = []
    for line in text.split("\n"):
        was_hidden = any(hidden_flags)
        fence = re.fullmatch(r" *:::+ *(.*)", line)
        if fence and fence[1]:
            hidden_flags.append(bool(re.search(r"^notes\b|\.(notes|hidden)\b", fence[1])))
            title = re.search(r'title="([^"]*)"', line)
            line = title[1] if title else ""
        elif fence:
            hidden_flags = hidden_flags[:-1]
            line = ""
        elif hidden_flags:
            line = line.lstrip("#")
        if any(hidden_flags) != was_hidden:
            line = "</aside>" if was_hidden else '<aside class="notes">'
        lines.append(line)
    return "\n".join(lines)


def _extract_directives(text: str) -> tuple[str, list[_ClaimDirective]]:
    """Return `text` without its comments and notes, and the "claim:" directives in those."""
    directives = []
    parts = []
    end_line = 0
    position = 0
    for match in _HIDDEN.finditer(text):
        content = "".join(filter(None, match.groups()))
        ids = parse_claim_ids(content)
        # "Note:" starts speaker notes in reveal.js, but without a claim it may be visible text.
        if match["code"] or (match["reveal_notes"] is not None and not ids):
            continue
        line_breaks = match[0].count("\n")
        parts += [text[position : match.start()], "\n" * line_breaks]
        end_line += text.count("\n", position, match.end())
        position = match.end()
        if ids and not match["comment"]:
            directives.append(_ClaimDirective(end_line - line_breaks, ids, None))
        elif ids and not re.search(r"^#+ ", content, re.MULTILINE):  # not a commented-out slide
            gap = _NEXT_HEADING.match(text, position)
            heading_line = end_line + gap[0].count("\n") if gap else None
            directives.append(_ClaimDirective(end_line, ids, heading_line))
    return "".join(parts) + text[position:], directives


def _mark_tables(text: str) -> str:
    """Insert the markers of `tables.py` into Pandoc's pipe, grid and simple tables."""
    output_lines = []
    for _, paragraph in groupby(text.split("\n"), key=lambda line: not line.strip()):
        lines = list(paragraph)
        rules = [line for line in lines if _TABLE_RULE.fullmatch(line)]
        if rules and len(lines) > 1:
            lines = ["" if line in rules else _mark_row(line, rules[0]) for line in lines]
            lines[-1] += TABLE
        output_lines += lines
    return "\n".join(output_lines)


def _mark_row(line: str, rule: str) -> str:
    if "|" in line:
        return line.strip().removeprefix("|").replace("|", CELL).lstrip() + ROW
    if "|" in rule or "+" in rule:
        return line  # a title directly above the table
    bounds = [0, *(column.start() for column in re.finditer(r"(?<=-) +-", rule)), len(line)]
    return CELL.join(line[start:end].strip() for start, end in pairwise(bounds)) + ROW


def _extract_text(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return "\n"
    if token.type in ("html_block", "html_inline"):
        text = _COLSPAN.sub(lambda td: td[0] + (MERGED + CELL) * (int(td[1]) - 1), token.content)
        text = _TAG.sub(lambda tag: _TAG_MARKERS.get(tag[1].lower(), "") + erase_match(tag), text)
        return html.unescape(text)
    if token.type == "fence":  # an executable chunk, such as {python}, is replaced by its output
        return "" if token.info.startswith("{") else f"\n{token.content}"
    if token.type == "image" and re.match(r"(bg|[wh]|width|height)\b", token.content):
        return ""  # Marp's image options, not a caption
    if token.children:
        return "".join(map(_extract_text, token.children))
    return latex.convert_dashes(token.content)
