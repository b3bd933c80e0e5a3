r"""Step 3 of answer extraction, for numbers: the exact value of a whole span, or None.

>>> spans = [Span("$1.2 million", 0), Span(r"2\frac{1}{2} cups", 0), Span("31 - 12 = 19 days", 0)]
>>> [str(parse_span(span).value) for span in spans]
['1200000', '5/2', '19']

Arithmetic is not evaluated, and a part of an expression is never returned:

>>> [parse_span(Span(text, 0)) for text in ["12 - 5", r"6\sqrt{2}", "5 or 6"]]
[None, None, None]
"""

import re
from collections.abc import Sequence
from fractions import Fraction

from cot.answers.expressions import CONJUNCTIONS, SCALES, Expression, find_expressions
from cot.answers.spans import BULLET, MAX_SPAN_LENGTH, AnswerParser, Span, shift_answer
from cot.answers.tokens import Token, tokenize_text
from cot.core import ExtractedAnswer

_MAX_LITERAL_TOKENS = 40
_MAX_POWER_BITS = 1_000

# These words may occur between "The answer is" and the number.
FILLERS = """about approximately approx roughly around exactly therefore thus then indeed actually
             just simply still also equal to usd rs not""".split()
_PREPOSITIONS = "after at by for from in of on over per with not".split()
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
           fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBER_WORDS = {word: n for n, word in enumerate(_ONES)}
_NUMBER_WORDS |= {word: 10 * n for n, word in enumerate(_TENS, start=2)}
_FRACTION_WORD = re.compile(r"half|(third|quarter|\w+th)s?")


def _evaluate_literal(items: Sequence[Fraction | str]) -> Fraction:
    """Raise ValueError unless `items` denote a single number."""
    match items:
        case [Fraction() as number]:
            return number
        case ["+", *rest]:
            return _evaluate_literal(rest)
        case ["-", *rest]:
            return -_evaluate_literal(rest)
        case [*rest, str(scale)] if scale in SCALES:
            return _evaluate_literal(rest) * SCALES[scale]
        case [Fraction() as a, "/", "-", Fraction() as b]:
            return -a / b
        case [Fraction() as a, "/", Fraction() as b] | ["frac", Fraction() as a, Fraction() as b]:
            return a / b
        case [Fraction() as whole, Fraction(), "/", _] | [Fraction() as whole, "frac", _, _]:
            fraction = _evaluate_literal(items[1:])
            if whole.is_integer() and 0 < fraction < 1:  # a mixed number
                return whole + fraction
        case [Fraction() as base, "^", *exponent]:
            return _compute_power(base, _evaluate_literal(exponent))
        case [Fraction() as mantissa, "*", 10, "^", *exponent]:
            return mantissa * _compute_power(Fraction(10), _evaluate_literal(exponent))
    raise ValueError("the tokens do not denote a single number")


def _compute_power(base: Fraction, exponent: Fraction) -> Fraction:
    bit_count = max(base.numerator.bit_length(), base.denominator.bit_length()) * abs(exponent)
    if not exponent.is_integer() or bit_count > _MAX_POWER_BITS:
        raise ValueError(f"the exponent is fractional, or the power exceeds {_MAX_POWER_BITS} bits")
    return base ** int(exponent)


def _parse_literal(tokens: Sequence[Token]) -> ExtractedAnswer | None:
    if not 0 < len(tokens) <= _MAX_LITERAL_TOKENS:
        return None
    stack: list[list[Fraction | str]] = [[]]  # the items at each bracket depth
    try:
        for token in tokens:
            if token.kind == "open":
                stack.append([])
            elif token.kind == "close" and len(stack) > 1:
                inner_items = stack.pop()
                stack[-1].append(_evaluate_literal(inner_items))
            else:
                stack[-1].append(token.value)
        (items,) = stack  # raises ValueError if a bracket is unclosed
        return ExtractedAnswer(_evaluate_literal(items), tokens[0].start, tokens[-1].end)
    except ValueError, ZeroDivisionError:
        return None


def _parse_expression(expression: Expression) -> ExtractedAnswer | None:
    """The value of an equation is its last side, or else its first."""
    sides: list[Expression] = [[]]
    is_approximate = False
    for token in expression:
        if token.kind == "equals":
            sides.append([])
            is_approximate = token.value in ("≈", r"\approx")
        else:
            sides[-1].append(token)
    last = _parse_literal(sides[-1])
    if last and is_approximate and "/" in str(last.value):  # in "1/3 ≈ 0.33", prefer 1/3
        return _parse_literal(sides[-2]) or last
    return last or _parse_literal(sides[0])


def _convert_number_words(tokens: list[Token]) -> list[Token]:
    """Replace a leading word such as "seven" or "twenty-five" with a number token."""
    words = [str(token.value).lower().lstrip("-") for token in tokens]
    if words[0] not in _NUMBER_WORDS or words[:2] == ["one", "of"]:
        return tokens
    length = 2 if words[0] in _TENS and set(words[1:2]) & set(_ONES[1:10]) else 1
    value = Fraction(sum(_NUMBER_WORDS[word] for word in words[:length]))
    number = tokens[0]._replace(kind="number", value=value, end=tokens[length - 1].end)
    # Longer numerals, such as "two thirds" or "one hundred and five", must fail to parse.
    for token, word in zip(tokens[length:], words[length:], strict=True):
        if token.kind == "symbol" or word in _NUMBER_WORDS or _FRACTION_WORD.fullmatch(word):
            return [number, number._replace(kind="symbol", value="?")]
    return [number, *tokens[length:]]


def _tokenize_without_fillers(text: str) -> list[Token]:
    tokens = tokenize_text(text)
    for i, token in enumerate(tokens):
        if token.kind != "punctuation" and str(token.value).lower() not in FILLERS:
            return _convert_number_words(tokens[i:])
    return []


def has_leading_number(text: str) -> bool:
    tokens = _tokenize_without_fillers(text)
    if tokens and str(tokens[0].value)[0] in "\\√π":
        return True
    first = next(find_expressions(tokens), None)
    if first is None:
        return False
    prefix = [token for token in tokens if token.start < first[0].start]
    is_assignment = first[0].kind == "equals" and len(prefix) <= 3  # as in "total cost = 18"
    return is_assignment or all(token.kind == "open" for token in prefix)


def parse_span(span: Span) -> ExtractedAnswer | None:
    """Select the only or the bold expression, else the leading one, else the last equation."""
    text = span.text
    tokens = _tokenize_without_fillers(text)
    expressions = list(find_expressions(tokens))
    if not expressions or re.search(r"\bnot\W*$", text[: expressions[0][0].start]):
        return None
    answer = _parse_expression(expressions[0])
    if len(expressions) == 1:
        return answer
    first, second = expressions[:2]
    is_leading = has_leading_number(text)
    if is_leading and _are_list_items(first, second, tokens):
        other = _parse_expression(second)
        return answer if answer and other and answer.value == other.value else None
    if bold := _find_bold_expression(expressions, text):
        return _parse_expression(bold)
    equations = list(filter(_is_equation, expressions))
    if not is_leading or (_is_equation(first) and len(equations) > 1):
        return _parse_expression(equations[-1]) if equations else None
    is_explained = re.fullmatch(r",? which is ", text[first[-1].end : second[0].start])
    return _parse_expression(second) if is_explained and not answer else answer


def _find_bold_expression(expressions: Sequence[Expression], text: str) -> Expression | None:
    """Return the expression that ends in bold text, if exactly one does."""
    ranges = [range(*match.span()) for match in re.finditer(r"\*\*.+?\*\*", text)]
    bold = [tokens for tokens in expressions if any(tokens[-1].start in span for span in ranges)]
    return bold[0] if len(bold) == 1 else None


def _is_equation(expression: Expression) -> bool:
    return any(token.kind == "equals" for token in expression)


def _are_list_items(first: Expression, second: Expression, tokens: Sequence[Token]) -> bool:
    """True for "5 or 6", "2, 5" and "3 hours 20 minutes", and false for "42 apples in 6 bags"."""
    between = [token for token in tokens if first[-1].end <= token.start < second[0].start]
    words = [str(token.value).lower() for token in between if token.kind == "word"]
    if "or" in words or words[-1:] in (["and"], ["to"]) or words[-2:] == ["out", "of"]:
        return True
    has_explanation = any(token.value in ("—", ":") for token in between)
    if has_explanation or (_is_equation(second) and not _is_equation(first)):  # as in "5, x = 3"
        return False
    return len(words) <= 1 and not set(words) & {*_PREPOSITIONS, *CONJUNCTIONS}


def find_last_number(text: str) -> ExtractedAnswer | None:
    """Parse the last expression. Only the line with the last digit is tokenized."""
    last_digit = re.search(r"[\d¼-¾⅐-⅞]", text[::-1])
    if last_digit is None:
        return None
    end = len(text) - last_digit.start()
    start = max(text.rfind("\n", 0, end) + 1, end - MAX_SPAN_LENGTH)
    if bullet := BULLET.match(text, start):
        start = bullet.end()
    line, _, _ = text[start : end + MAX_SPAN_LENGTH].partition("\n")
    tokens = tokenize_text(line + "\n")
    expressions = list(find_expressions(tokens))
    if not expressions:
        return None
    is_heading = line.startswith("**") and not line.rstrip(". ").endswith("**")  # as "**Step 2:**"
    bold = None if is_heading else _find_bold_expression(expressions, line)
    last = bold or expressions[-1]
    match [token.value for token in last]:
        case [Fraction() as low, "-", Fraction() as high] if low < high and not last[1].spaced:
            last = last[-1:]  # a range, as in "pages 10-15"
        case ["-", *_] if last[0] != tokens[0] and not _is_equation(last):
            previous = tokens[tokens.index(last[0]) - 1]
            is_infix = last[0].spaced == last[1].spaced
            if is_infix and previous.kind == "word" and previous.value != "is":
                return None  # neither "total - 5" nor "COVID-19" has a negative number
    return shift_answer(_parse_expression(last), start)


NUMBER_PARSER = AnswerParser(has_leading_number, parse_span, find_last_number)
