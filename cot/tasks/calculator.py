"""Exact arithmetic on text. Expressions are parsed with `ast`, and never run as code.

>>> evaluate_expression("8 / (3 - 8 / 3)")  # in floating point, this falls just short of 24
Fraction(24, 1)

`find_corrections` recomputes the equations in a chain of thought. Here 54 should be 56, and so 60
should be 62:

>>> find_corrections("She has 7 * 8 = 54 eggs, and then 54 + 6 = 60.")
{Fraction(54, 1): Fraction(56, 1), Fraction(60, 1): Fraction(62, 1)}
"""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from cot.errors import InputError

# These limits bound the evaluation time of a model's untrusted output.
_MAX_LENGTH = 400  # characters in an expression
_MAX_BITS = 4096  # in the result of a power

_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_TO_PYTHON = str.maketrans(
    {
        "×": "*",
        "x": "*",
        "·": "*",
        "÷": "/",
        "−": "-",
        "–": "-",
        "^": "**",
        "$": "",
        "[": "(",
        "]": ")",
    }
)
_THOUSANDS_COMMA = r"(?<=\d),(?=\d{3}\b)"
_LEADING_ZEROS = r"(?<![\d.,])0+(?=\d)"
_NOT_IN_PYTHON = re.compile(f"{_THOUSANDS_COMMA}|{_LEADING_ZEROS}")
_ONLY_ARITHMETIC = re.compile(r"[0-9.+\-*/() \t]+")
_IMPLIED_PRODUCT = re.compile(r"[\d.)]\s*\(")  # Python would read 2(3 + 4) as a call


def evaluate_expression(expression: str) -> Fraction:
    """Return the exact value of + - * / and integer powers. Anything else is an `InputError`."""
    if len(expression) > _MAX_LENGTH:
        raise InputError(
            f"an expression may have at most {_MAX_LENGTH} characters, not {len(expression)}"
        )
    source = _NOT_IN_PYTHON.sub("", expression.translate(_TO_PYTHON)).strip()
    if not _ONLY_ARITHMETIC.fullmatch(source) or _IMPLIED_PRODUCT.search(source):
        raise InputError(f"not plain arithmetic: {expression!r}")
    try:
        return _evaluate_node(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ZeroDivisionError, MemoryError) as error:
        raise InputError(f"cannot calculate {expression!r}") from error


def _evaluate_node(node: ast.expr, source: str) -> Fraction:
    match node:
        case ast.Constant(int() | float()):
            digits = source[node.col_offset : node.end_col_offset]
            return Fraction(digits)  # "0.1" is exactly 1/10, which the parsed float is not
        case ast.UnaryOp(ast.UAdd(), operand):
            return _evaluate_node(operand, source)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate_node(operand, source)
        case ast.BinOp(left, ast.Pow(), right):
            base = _evaluate_node(left, source)
            power = _evaluate_node(right, source)
            bits = abs(power) * max(base.numerator.bit_length(), base.denominator.bit_length())
            if power.denominator != 1 or bits > _MAX_BITS:
                raise InputError(f"the power in {source!r} is too large, or not an integer")
            return base**power.numerator
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            operation = _OPERATORS[type(sign)]
            return operation(_evaluate_node(left, source), _evaluate_node(right, source))
    raise InputError(f"not plain arithmetic: {source!r}")


_NUMBER = re.compile(r"\d[\d,]{0,30}(?:\.\d{1,30})?")
_EQUATION = re.compile(
    r"(?<![\w.,)])"  # not in the middle of a word or a number
    r"(\(?\$?\d[\d.,$ ()+\-*/x×÷]{2,120}?)"  # the expression
    r" ?= ?\$?"
    rf"(-?{_NUMBER.pattern})"  # its stated result
    r"(?![\d/]| ?[-+*/x×] ?[$(\d])"  # which is not the start of another expression
)
_OPERATOR = re.compile(r"[-+*/x×÷]")


def find_corrections(chain: str) -> dict[Fraction, Fraction]:
    """Recompute each equation of a chain, and map each incorrect result to the correct one.

    A correction propagates to the later equations that use the incorrect number.
    """
    corrected: dict[Fraction, Fraction] = {}

    def substitute_correction(number: re.Match[str]) -> str:
        value = _parse_number(number[0])
        return f"({corrected[value]})" if value in corrected else number[0]

    for left, right in _EQUATION.findall(chain):
        if not _OPERATOR.search(left):
            continue
        expression = _NUMBER.sub(substitute_correction, left.replace("$", ""))
        try:
            result = evaluate_expression(expression)
        except InputError:
            continue
        stated = _parse_number(right)
        if result == stated or _is_rounded_result(result, right):
            corrected.pop(stated, None)  # later uses of this number are correct
        else:
            corrected[stated] = result
    return corrected


def _parse_number(text: str) -> Fraction:
    return Fraction(text.replace(",", ""))


def _is_rounded_result(result: Fraction, stated: str) -> bool:
    """Return whether `result`, rounded up or down, gives `stated`, as 10/3 gives 3.33."""
    decimals = len(stated.partition(".")[2])
    error = abs(result - _parse_number(stated))
    return result.denominator != 1 and error < Fraction(1, 10**decimals)
