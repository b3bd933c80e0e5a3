r"""Read a Beamer deck. Every transformation preserves line numbers.

>>> convert_to_text(r"\alert<2>{$\approx 98{,}4\,\%$} and \textcolor{red!50}{19.9}\%").split()
['≈', '98,4', '%', 'and', '19.9', '%']

The deck's own macros are expanded first, since a definition may contain a number:

>>> _expand_macros(r"\newcommand\pct[1]{#1\%} \def\best{98} \pct{\best}", {}).split()
['{{98}\\%}']
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from cot.errors import InputError
from cot.slides.check import deck
from cot.slides.check.deck import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    Deck,
    Slide,
    erase_match,
    parse_claim_ids,
)
from cot.slides.check.tables import CELL, MERGED, ROW, TABLE

_CODE = r"(?:[^%\\]|\\.)*?"  # text in which no comment starts
_INCLUDE = re.compile(
    rf"(?P<before>{_CODE})\\(?:input|include|subfile|(?:sub)?import)\b *"
    r"(?P<name>(?:\{[^{}#]+/\})?\{[^{}#]+\}|[\w./-]+)"
)
_COMMENT = re.compile(rf"({_CODE})%+(.*)")
_HIDDEN = re.compile(
    r"(?<![A-Za-z=])\\iffalse\b.*?\\(?:fi|else)\b|\\begin\{comment\}.*?\\end\{comment\}", re.DOTALL
)
_VERBATIM = re.compile(r"\\(begin|end)\{(?:(?:semi)?[Vv]erbatim|lstlisting|minted)\}")
_INLINE_VERBATIM = re.compile(r"\\(?:verb|lstinline)([|+!])(.*?)\1")
_NOTE = re.compile(r"\\p?note\b(?:<[^>]*>|\[[^\]]*\])*\s*(?=\{)")
_FRAME_WRAPPER = re.compile(  # a user's environment that wraps a frame
    r"\\newenvironment\{(\w+)\}[^{]*\{[^{}]*\\begin\{frame\}.*?\\end\{frame\}", re.DOTALL
)
_FRAME_START = re.compile(r"\\begin\s*\{frame\}|\\frame\b")
_FRAME_END = re.compile(r"\\end\s*\{frame\}")
_MULTICOLUMN = re.compile(r"\\multicolumn\{(\d\d?)\}\{[^{}\n]*\}(?=\{)")
_COMMAND = re.compile(  # the head of a definition, or any other command
    r"\\(?:(?:re)?newcommand|providecommand|def|NewDocumentCommand)\*?\s*\{?\\(?P<new>[A-Za-z]+)\}?"
    r"\s*(?:\[(?P<count>\d)\](?:\[(?P<default>[^\]]*)\])?|(?P<spec>\{[m ]*\}(?=\s*\{)|(?:#\d)*))"
    r"\s*(?=\{)|\\(?P<used>[A-Za-z]+|.)"
)
_BRACE = re.compile(r"\\.|[{}]")
_OPTIONAL_ARGUMENT = re.compile(r"\s*\[([^\]]*)\]")
_GROUP_START = re.compile(r"\s*(?=\{)")

_COMMANDS_BY_SYMBOL = {
    "%": "% percent textpercent",
    "≈": "approx sim simeq thickapprox textasciitilde",
    "<": "textless lt ll",
    ">": "textgreater gt gg",
    "≤": "le leq leqslant",
    "≥": "ge geq geqslant",
    "±": "pm textpm",
    "→": "to rightarrow Rightarrow longrightarrow mapsto textrightarrow",
    "-": "textminus textendash",
    "•": "item",
    "": "! - /",
    ROW: "\\ tabularnewline",
}
_SYMBOLS = {name: symbol for symbol, names in _COMMANDS_BY_SYMBOL.items() for name in names.split()}
# Applied in order, before commands and braces are stripped.
_REWRITES = [
    (r"\\(?:begin|end)\{(?:tabular[x*]?|longtable|array|tblr)\}", TABLE),
    (  # arguments that are not slide text: colours, sizes, URLs, tick labels and overlays
        r"\\(?:(?:text|cell|row)?color|colorbox|href|url|label|ref|cite\w*|includegraphics|[hv]space"
        r"|begin|end|[hv]?phantom|cmidrule|cline)\*?(?:<[^>\n]*>|\[[^\]\n]*\]|\(\w+\))*\{[^{}\n]*\}"
        r"|ticklabels *= *\{[^{}\n]*\}|(?<=[A-Za-z}])<[-+.,|:@\w]+>|(?<=\\\\)\[[^\]\n]*\]",
        " ",
    ),
    (r"\\(?:SI|qty|num)(?:range|list)(?:\[[^\]\n]*\])?\{([^{};]*)(?:;|\}\{)", r"{\1 to "),
    (r"\{([.,])\}", r"\1"),
    (r"\\~\{\}", "≈"),
    (r"(?<!\\)&", CELL),
    (r"(?<!\\)~", " "),
]


class _Macro(NamedTuple):
    body: str
    argument_count: int
    default: str | None  # of the first argument, if that is optional


def read_deck(path: Path) -> Deck:
    lines, missing_includes = deck.read_source_lines(path, _INCLUDE)
    text = "\n".join(_strip_comments([line.text for line in lines]))
    text = text.rsplit("\\end{document}", 1)[0]  # the last one: an included file may have its own
    for name in _FRAME_WRAPPER.findall(text):
        text = re.sub(rf"(\\(?:begin|end))\{{{name}\}}", r"\1{frame}", text)
    text = _HIDDEN.sub(erase_match, _FRAME_WRAPPER.sub(erase_match, text))
    text, notes = _extract_notes(_expand_macros(text, {}))
    line_ends = list(accumulate(1 + len(line) for line in text.split("\n")))

    def make_slide(start: int, end: int) -> Slide:
        visible_text = convert_to_text(text[start:end])
        slide_lines = deck.attach_locations(visible_text, lines, bisect_right(line_ends, start))
        return Slide(slide_lines[0].location, slide_lines, [])

    frames = list(_find_frames(text))
    slides = [make_slide(start, end) for start, end in frames]
    for note, content in notes:
        index = bisect_right(frames, (note.start(), len(text))) - 1  # the last frame to start
        is_between_frames = index < 0 or "\n" in text[frames[index][1] : note.start()]
        if is_between_frames and "[comment]" in note[0]:
            index += 1  # a comment applies to the next frame, and a note to the previous one
        if 0 <= index < len(slides):
            content = convert_to_text(content.replace("\\_", "_").replace("\\\\", "\n"))
            slides[index].claim_ids.extend(parse_claim_ids(content))
    # Text outside every frame names no claim, so its numbers are listed as unchecked.
    bounds = [0, *(bound for frame in frames for bound in frame), len(text)]
    slides += map(make_slide, bounds[::2], bounds[1::2], strict=True)
    return Deck(slides, missing_includes)


def convert_to_text(latex: str) -> str:
    """Approximate the rendered text, well enough to parse its numbers."""
    for match in reversed(list(_MULTICOLUMN.finditer(latex))):
        end = _find_group_end(latex, match.end())
        merged_cells = (CELL + MERGED) * (int(match[1]) - 1)
        latex = latex[: match.start()] + latex[match.end() : end] + merged_cells + latex[end:]
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    latex = re.sub(r"\\([A-Za-z]+|.)", lambda command: _SYMBOLS.get(command[1], " "), latex)
    return convert_dashes(re.sub("[{}]", " ", latex).replace("$", ""))


def convert_dashes(text: str) -> str:
    return text.replace("---", "—").replace("--", "–")


def _strip_comments(lines: list[str]) -> Iterator[str]:
    r"""A comment that names claims becomes a \note[comment], which is hidden with its frame."""
    is_verbatim = False
    for line, next_line in pairwise([*lines, ""]):
        line = _INLINE_VERBATIM.sub(lambda verbatim: verbatim[2].replace("%", r"\%"), line)
        match = None if is_verbatim else _COMMENT.match(line)
        code, comment = match.groups() if match else (line, "")
        for boundary in _VERBATIM.findall(code):
            is_verbatim = boundary == "begin"
        # Ignore the claims of a frame that is commented out.
        is_disabled = comment.lstrip().startswith(("%", "\\"))
        is_next_disabled = not code.strip() and re.match(r"[ %]*% *\\begin\{frame", next_line)
        ids = [] if is_disabled or is_next_disabled else parse_claim_ids(comment)
        yield code + "".join(f"\\note[comment]{{claim: {id}}}" for id in ids)


def _extract_notes(text: str) -> tuple[str, list[tuple[re.Match[str], str]]]:
    """Return `text` with spaces in place of its notes, and each note's command and content."""
    parts = []
    notes = []
    start = 0
    while note := _NOTE.search(text, start):
        end = _find_group_end(text, note.end())
        parts += [text[start : note.start()], re.sub(".", " ", text[note.start() : end])]
        notes.append((note, text[note.end() + 1 : end - 1]))
        start = end
    return "".join(parts) + text[start:], notes


def _find_frames(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := _FRAME_START.search(text, end):
        if opening[0].endswith("}"):
            closing = _FRAME_END.search(text, opening.end())
            end = closing.end() if closing else len(text)
        else:
            end = _find_group_end(text, max(opening.end(), text.find("{", opening.end())))
        yield opening.start(), end


def _find_group_end(text: str, start: int) -> int:
    """Return the index after the brace that closes the group at `start`."""
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end()
    return len(text)


def _expand_macros(text: str, macros: dict[str, _Macro], depth: int = 0) -> str:
    """Add definitions to `macros` and expand their uses, preserving line numbers."""
    parts = []
    size = 0
    start = 0
    while match := _COMMAND.search(text, start):
        end = match.end()
        output = match[0]
        if match["new"]:
            end = _find_group_end(text, end)
            count = int(match["count"] or len(re.findall("[m#]", match["spec"])))
            macros[match["new"]] = _Macro(text[match.end() + 1 : end - 1], count, match["default"])
            output = ""
        elif match["used"] in macros and depth < MAX_DEPTH:
            body, end = _substitute_arguments(macros[match["used"]], text, end)
            others = {name: macro for name, macro in macros.items() if name != match["used"]}
            output = "{" + _expand_macros(body, others, depth + 1).replace("\n", " ") + "}"
        parts += [text[start : match.start()], output, "\n" * text.count("\n", match.start(), end)]
        size += len(output)
        if size > MAX_CHARACTERS:
            raise InputError(f"the macros expand to more than {MAX_CHARACTERS:,} characters")
        start = end
    return "".join(parts) + text[start:]


def _substitute_arguments(macro: _Macro, text: str, position: int) -> tuple[str, int]:
    """Return the body with the arguments at `position` substituted, and the index after them."""
    arguments = []
    if macro.default is not None:
        option = _OPTIONAL_ARGUMENT.match(text, position)
        arguments.append(option[1] if option else macro.default)
        position = option.end() if option else position
    while len(arguments) < macro.argument_count and (group := _GROUP_START.match(text, position)):
        position = _find_group_end(text, group.end())
        arguments.append(text[group.end() + 1 : position - 1])
    values = {f"#{number}": argument for number, argument in enumerate(arguments, 1)}
    return re.sub(r"#\d", lambda parameter: values.get(parameter[0], ""), macro.body), position
