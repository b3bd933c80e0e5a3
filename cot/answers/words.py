"""Step 3 of answer extraction, for yes or no, a multiple-choice letter, or a short text.

>>> CHOICE_PARSER.parse_span(Span("(B), since D fails on units", 0)).value
'B'
>>> print(CHOICE_PARSER.parse_span(Span("(B) or (C)", 0)))
None
>>> YES_NO_PARSER.find_fallback("Yes, since there is no snow.").value
'yes'
"""

import re
from collections.abc import Sequence

from cot.answers.spans import MAX_SPAN_LENGTH, AnswerParser, Span, shift_answer
from cot.answers.tokens import MASK, mask_markup
from cot.core import ExtractedAnswer

# The text between two alternatives, as in "(A) bank, (B) mall or (C) shop".
_LIST_SEPARATOR = re.compile(
    r"""(?: (?!\b(?:because|since|as|but|while)\b) [^.,\n] ){0,40}?  # the first item's text
        (?: [,/&] | ,?[ ]?\b(?:or|and)\b ) \W* (?:maybe|possibly|option)? \W*""",
    re.VERBOSE | re.IGNORECASE,
)
_NEGATION = re.compile(r"(?:\bnot|n['’]t|\bneither|\bnor)(?: be)?\W*(?:option|choice)?\W*\Z", re.I)
_YES_OR_NO = re.compile(
    r"""(?P<negated> (?:not|n['’]t) \** [ ] (?:be[ ])? \** )?
        \b (?: (?P<yes> yes | true ) | false | no (?![ -]\w)  # but not "no snow"
             | no (?=[ ] (?:because|since|as|or|and|but|it|in|for|given|due|based|the|if) \b)
           ) \b""",
    re.IGNORECASE | re.VERBOSE,
)
_OPTION = re.compile(
    r"""
      (?<![\w)]) [(\[] \0* (?P<bracketed> [A-Z] | [a-h] ) \0* [)\]]       # (B), but not f(B)
    | \b (?i:option|choice|answer) [ :\0]+ (?P<named> [A-Z] ) \b (?!['’])
    | ^ \W* (?P<opening> [A-Za-z] (?=\0*[).:]|\W*$) (?!\.\w)              # "b) 4", or all the text
                       | [A-H] (?=--|[ ](?:and|or|because|since|as|is)\b) )
    | (?<![\w'’(.°/-]) (?P<lone> (?![AI][ ][a-z]) [A-J] ) (?![\w'’(-]|\.\w|[ ]?[=+])
    """,
    re.VERBOSE,
)
_IS_CORRECT = re.compile(r"\W{0,3} is (?:the )?(?:correct|right|best|answer)\b")
_PUNCTUATION = " \t\r\n:.!*\"'`{}()$_“”‘’✅✓✔" + MASK


def _select_unambiguous(mentions: Sequence[ExtractedAnswer], text: str) -> ExtractedAnswer | None:
    """Return the first mention, unless a different one is listed as an alternative to it."""
    if not mentions:
        return None
    first = mentions[0]
    other = next((mention for mention in mentions if mention.value != first.value), None)
    if other and _LIST_SEPARATOR.fullmatch(text[first.end : other.start][:MAX_SPAN_LENGTH]):
        return None
    return first


def _select_fallback(
    mentions: Sequence[ExtractedAnswer], text: str, prefer_leading: bool = True
) -> ExtractedAnswer | None:
    """Select a mention that starts `text`, or else the last one, unless it is part of a list."""
    if mentions and prefer_leading and not any(map(str.isalnum, text[: mentions[0].start])):
        return _select_unambiguous(mentions, text)
    return mentions[-1] if _select_unambiguous(mentions[-2:], text) else None


def _find_yes_no(text: str) -> list[ExtractedAnswer]:
    mentions = []
    for match in _YES_OR_NO.finditer(text):
        is_yes = bool(match["yes"]) != bool(match["negated"])
        mentions.append(ExtractedAnswer("yes" if is_yes else "no", *match.span()))
    return mentions


def _parse_yes_no(span: Span) -> ExtractedAnswer | None:
    start = span.text.rfind("=") + 1  # as in "True and False = False"
    text = span.text[start:]
    return shift_answer(_select_unambiguous(_find_yes_no(text), text), start)


def _find_fallback_yes_no(text: str) -> ExtractedAnswer | None:
    return _select_fallback(_find_yes_no(text), text)


def _find_options(text: str) -> list[ExtractedAnswer]:
    options: list[ExtractedAnswer] = []
    has_explicit_option = False
    for match in _OPTION.finditer(mask_markup(text)):
        group = str(match.lastgroup)
        gap = text[options[-1].end : min(match.start(), options[-1].end + 20)] if options else ""
        is_listed = re.fullmatch(r"\W*(?:or|and|,)\W*", gap)
        if group == "lone" and has_explicit_option and not is_listed:
            continue  # as in "Option C fits, since point D lies outside"
        if group == "bracketed" and not has_explicit_option and not is_listed:
            options.clear()  # as in "vitamin C (B)"
        has_explicit_option |= group != "lone"
        options.append(ExtractedAnswer(match[group].upper(), *match.span(group)))
    return options


def _is_negated(mention: ExtractedAnswer, text: str) -> bool:
    return bool(_NEGATION.search(text[max(0, mention.start - 30) : mention.start]))


def _parse_option(span: Span) -> ExtractedAnswer | None:
    options = [option for option in _find_options(span.text) if not _is_negated(option, span.text)]
    return _select_unambiguous(options, span.text)


def _find_fallback_option(text: str) -> ExtractedAnswer | None:
    options = [option for option in _find_options(text) if not _is_negated(option, text)]
    if correct := [option for option in options if _IS_CORRECT.match(text, option.end)]:
        return correct[-1]
    has_option_list = len(re.findall(r"(?m)^[^\w\n]*[A-Z][).:] ", text)) > 1
    return _select_fallback(options, text, prefer_leading=not has_option_list)


def _parse_text(span: Span) -> ExtractedAnswer | None:
    """Return the words in lower case, without the surrounding markup and punctuation."""
    text = span.text
    has_words = any(character.isalnum() for character in text)
    padding = _PUNCTUATION if has_words else " \t\r\n.`*"  # else brackets may be the answer
    text = re.sub(r"\\(?:text|math)[a-z]{0,2}\{", lambda command: " " * len(command[0]), text)
    stripped = text.strip(padding)
    if not stripped:
        return None
    start = len(text) - len(text.lstrip(padding))
    pieces = stripped.casefold().split() if has_words else list("".join(stripped.split()))
    return ExtractedAnswer(" ".join(pieces), start, start + len(stripped))


def _parse_last_line(text: str) -> ExtractedAnswer | None:
    start = text.rstrip().rfind("\n") + 1
    return shift_answer(_parse_text(Span(text[start:][:MAX_SPAN_LENGTH], 0)), start)


YES_NO_PARSER = AnswerParser(_find_yes_no, _parse_yes_no, _find_fallback_yes_no)
CHOICE_PARSER = AnswerParser(_find_options, _parse_option, _find_fallback_option)
TEXT_PARSER = AnswerParser(str.strip, _parse_text, _parse_last_line)
