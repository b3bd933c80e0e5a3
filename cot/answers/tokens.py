r"""A lexer that separates mathematics from prose.

>>> [(token.kind, token.value) for token in tokenize_text(r"**\$1,200** per day \times 2x")]
... # doctest: +NORMALIZE_WHITESPACE
[('number', Fraction(1200, 1)), ('word', 'per'), ('word', 'day'), ('operator', '*'),
 ('number', Fraction(2, 1)), ('symbol', 'x')]
"""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple


class Token(NamedTuple):
    kind: str  # a key of _PATTERNS
    value: Fraction | str
    start: int
    end: int
    spaced: bool  # whether whitespace precedes it


# Markup is overwritten with this character, which preserves offsets and matches no token.
MASK = "\0"
_MARKUP = re.compile(
    r"""
      \\(?:text[a-z]{0,2}|math[a-z]{2}|mbox) \{ (?P<text>[^{}]*) \}
    | (?<![\w*)]) [*_] (?P<italic> [^\s*_] [^*_\n]{0,80}? ) [*_] (?![\w*(])
    | <<[^<>\n]{1,80}>>                    # GSM8K's calculator annotations
    | (?<!\d)\*\*+ | \*\*+(?!\d) | __ | ` | </?[a-z]+>
    | \\?[$€£¥₹] | \\[()\[\]] | \\(?:left|right|displaystyle|boxed)\b
    """,
    re.VERBOSE,
)

_THOUSANDS = r"(?: , | \{,\} | ,\\![ ]? | \\[,\ ] | [ \u00a0\u202f\u2009] ) \d{3} (?!\d)"
_LETTERS = r"[^\W\d_¹²³⁰-⁹¼-¾⅐-⅞]"
# At each position the first matching pattern applies.
_PATTERNS = {
    "space": r"[^\S\n]+ | \\[,;:!\ ] | \\q?quad\b | ~",
    "number": rf"""(?: \d{{1,3}} (?:{_THOUSANDS})+ (?:\.\d+)? | \d+ (?:\.\d+)* | (?<![\w.]) \.\d+ )
                   (?: [eE][-+]?\d{{1,2}}\b )?""",
    "fraction": r"\\[dt]?frac (?: [ ]?\d [ ]?\d )? | [¼-¾⅐-⅞]",
    "equals": r"[=≈]+ | \\approx\b | \bequals\b",
    "unit": rf"""\\?% | (?: ° | \^\{{?\\circ\}}? ) [CF]? | (?<=\d) (?:st|nd|rd|th) \b
                 | (?: /[ \0]* | - ) {_LETTERS}{{2,}} | /[hs]\b""",
    "operator": r"""[-−–+*/×÷·^]+? | \\(?:times|cdot|div)\b | (?<=\d):(?=\d) | [⁻¹²³⁰-⁹]+
                    | (?: x | \b(?:plus|minus|negative|(?:divided|multiplied)[ ]by
                                   | to[ ]the[ ]power[ ]of) ) (?=[ \0]*\d)
                    | \btimes (?=[ \0]*(?:[\d\\√π]|pi\b|(?:the[ ])?s\w+[ ]root))
                    | \bover (?=[ ]\d+(?![\d,]|[ ][a-z])) | \bof (?=[ \0]*\d[^a-z=\n]{0,20}=)""",
    "symbol": r"""\\[a-zA-Z]+ | [√π∞±<>≤≥≠_] | \|(?=\S) | (?<=\S)\|
                  | !(?=[ ]?[=*/+×\0]|\Z) | and[ ]an?[ ](?:half|third)
                  | (?:pi|sqrt|root[ ]of|log|ln|sin|cos|tan|squared|cubed|factorial) (?![a-z])""",
    "word": rf"{_LETTERS}+ (?: ['’]{_LETTERS}+ )?",
    "open": r"[({\[]",
    "close": r"[)}\]]",
    "punctuation": r"[^\0]",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{rule})" for kind, rule in _PATTERNS.items()), re.VERBOSE)
_UNIT_POWER = re.compile(r"\0*(?:\^\{?[23]\}?|[²³])")  # as in "cm^2"

_SPELLINGS = {
    "-": ("−", "–", "minus", "negative"),
    "*": ("×", "·", "x", "times", "multiplied by", r"\times", r"\cdot"),
    "/": ("÷", "divided by", "over", r"\div"),
    "+": ("plus",),
    "^": ("to the power of",),
}
_OPERATORS = {spelling: sign for sign, spellings in _SPELLINGS.items() for spelling in spellings}
_MAX_DIGITS = 100
_UNIT_LETTERS = "mgshlL"  # these and capitals are units after a number; others are variables


def mask_markup(text: str) -> str:
    def mask_match(markup: re.Match[str]) -> str:
        content = markup["text"] or markup["italic"] or ""
        return (content + MASK).rjust(len(markup[0]), MASK)

    return _MARKUP.sub(mask_match, text)


def tokenize_text(text: str) -> list[Token]:
    text = mask_markup(text)
    tokens: list[Token] = []
    spaced = True
    position = 0
    while match := _TOKEN.search(text, position):
        position = match.end()
        kind = str(match.lastgroup)
        if kind == "word" and _is_variable(match[0], tokens[-1].kind if tokens else None, spaced):
            kind = "symbol"
        if kind in ("word", "unit") and (power := _UNIT_POWER.match(text, position)):
            position = power.end()
        if kind != "space":
            for token_kind, value in _parse_lexeme(kind, match[0]):
                tokens.append(Token(token_kind, value, match.start(), position, spaced))
        spaced = kind == "space"
    return tokens


def _is_variable(word: str, previous_kind: str | None, spaced: bool) -> bool:
    if len(word) > 1 or not (word.isascii() or "GREEK" in unicodedata.name(word, "")):
        return False
    if previous_kind == "number" and (word in _UNIT_LETTERS or (spaced and word.isupper())):
        return False
    is_english = word in "aAI" and spaced and previous_kind != "operator"
    return not is_english


def _parse_lexeme(kind: str, text: str) -> list[tuple[str, Fraction | str]]:
    """Return each token's kind and value. ½ and \\frac12 yield three tokens, and ² yields two."""
    if kind == "number":
        digits = re.sub(r"[^\d.eE+-]", "", text)
        if len(digits) > _MAX_DIGITS or digits.count(".") > 1:
            return [("symbol", text)]
        return [(kind, Fraction(digits))]
    if kind == "fraction":
        normalized = unicodedata.normalize("NFKC", text)
        parts = re.findall(r"\d" if "frac" in text else r"\d+", normalized)
        return [(kind, "frac"), *(("number", Fraction(part)) for part in parts)]
    if kind == "operator" and re.fullmatch(r"⁻?[¹²³⁰⁴-⁹]{1,3}", text):
        exponent = unicodedata.normalize("NFKC", text).replace("−", "-")
        return [(kind, "^"), ("number", Fraction(exponent))]
    return [(kind, _OPERATORS.get(text, text) if kind == "operator" else text)]
