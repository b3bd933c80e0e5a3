"""Group tokens into whole expressions, so that a part of one is never taken for the answer.

>>> from cot.answers.tokens import tokenize_text
>>> text = "For 3 days she has 16 eggs - 7 eggs (broken) = 9 eggs, or 6x."
>>> [text[tokens[0].start : tokens[-1].end] for tokens in find_expressions(tokenize_text(text))]
['3', '16 eggs - 7 eggs (broken) = 9', '6x']
"""

from collections.abc import Iterator, Sequence

from cot.answers.tokens import Token

Expression = list[Token]  # without its units

SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# These start a new clause, so they end a unit.
CONJUNCTIONS = "and or but so as if is are because since when where which that then thus".split()
_MAX_UNIT_WORDS = 5
_DEPTH_CHANGE = {"open": 1, "close": -1}


def find_expressions(tokens: Sequence[Token]) -> Iterator[Expression]:
    """Yield the expressions that contain a number."""
    i = 0
    while i < len(tokens):
        expression, end = _scan_expression(tokens, i)
        if any(token.kind == "number" for token in expression):
            yield expression
        i = max(end, i + 1)


def _scan_expression(tokens: Sequence[Token], i: int) -> tuple[Expression, int]:
    """Return the longest expression that starts at index `i`, and the index after it."""
    expression: Expression = []
    depth = 0  # of brackets
    while i < len(tokens):
        token = tokens[i]
        previous_kind = expression[-1].kind if expression else None
        after_value = previous_kind in ("number", "symbol", "close")
        is_prose = token.kind in ("word", "unit", "punctuation")
        is_unmatched = token.kind == "close" and not depth
        if after_value and str(token.value).lower() in SCALES:
            token = token._replace(kind="scale", value=str(token.value).lower())
        elif (after_value or previous_kind == "scale") and _is_unit_start(token):
            i = _skip_unit(tokens, i)
            if i < len(tokens) and _is_continuation(tokens, i, depth):
                continue
            break
        elif token.value == "," and depth and i + 1 < len(tokens) and tokens[i + 1].kind != "word":
            pass  # as in the point (3, 4)
        elif is_prose or is_unmatched or (after_value and _is_dash(tokens, i)):
            break
        depth += _DEPTH_CHANGE.get(token.kind, 0)
        expression.append(token)
        i += 1
    while depth and expression and expression[0].kind == "open":  # unclosed, so part of the prose
        expression.pop(0)
        depth -= 1
    return expression, i


def _is_unit_start(token: Token) -> bool:
    """A unit is a phrase such as "eggs per day", or a parenthetical."""
    if token.kind == "word":
        return token.value not in CONJUNCTIONS
    return token.kind == "unit" or (token.value == "(" and token.spaced)


def _skip_unit(tokens: Sequence[Token], start: int) -> int:
    """Return the index after the unit. A parenthetical is one word, and ends at a newline."""
    word_count = depth = 0
    for i in range(start, len(tokens)):
        if not depth:
            if word_count == _MAX_UNIT_WORDS or not _is_unit_start(tokens[i]):
                return i
            word_count += 1
        depth = 0 if tokens[i].value == "\n" else depth + _DEPTH_CHANGE.get(tokens[i].kind, 0)
    return len(tokens)


def _is_continuation(tokens: Sequence[Token], i: int, depth: int) -> bool:
    """Return whether token `i` continues the expression after a unit, as in "16 eggs - 7"."""
    token = tokens[i]
    if token.kind == "close":
        return depth > 0
    is_sign = token.value == "-" and i + 1 < len(tokens) and not tokens[i + 1].spaced  # "is -5"
    if _is_dash(tokens, i) or (is_sign and token.spaced):
        return False
    return token.kind in ("operator", "equals")


def _is_dash(tokens: Sequence[Token], i: int) -> bool:
    """In "18 - she sells the rest", the hyphen is not a minus sign."""
    return tokens[i].value == "-" and i + 1 < len(tokens) and tokens[i + 1].kind == "word"
