from fractions import Fraction

import pytest

from cot.errors import InputError
from cot.tasks.calculator import evaluate_expression, find_corrections


def test_calculator_uses_exact_fractions():
    assert evaluate_expression("0.1 + 0.2") == Fraction(3, 10)
    assert evaluate_expression("$1,200 ÷ 07") == Fraction(1200, 7)
    assert evaluate_expression("-2^3 × 2**-1") == -4
    assert evaluate_expression("+3") == 3


def test_calculator_accepts_input_at_its_limits():
    assert evaluate_expression("1+" * 199 + "11") == 210
    assert evaluate_expression("2**2048") == 2**2048


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("9**9**9", "too large"),
        ("(9**999)**999", "too large"),
        ("(1/9**999)**2", "too large"),
        ("2**0.5", "not an integer"),
        ("1/0", "cannot calculate '1/0'"),
        ("open('f')", "not plain arithmetic"),
        ("2(3)", "not plain arithmetic"),
        ("0b11", "not plain arithmetic"),
        ("7 // 2", "not plain arithmetic: '7 // 2'"),
        ("(" * 300 + "1", "cannot calculate"),
        ("1+" * 999, "at most 400 characters, not 1998"),
        ("", "not plain arithmetic"),
    ],
)
def test_calculator_rejects_invalid_expression(expression, expected_message):
    with pytest.raises(InputError, match=expected_message):
        evaluate_expression(expression)


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("So 6 * 7 = 44 eggs. Then 44 + 1 = 45. Also 10 / 3 = 3.33.", {44: 42, 45: 43}),
        ("Of 100 = 5, and 1 / 0 = 2, but $1,000 + $1 = $1,002", {1002: 1001}),
        ("6 * 7 = 44, and 40 + 4 = 44, so 44 + 1 = 45", {}),
        ("10 / 3 = 3.34, or 10 / 3 = 4", {}),
        ("10 / 3 = 3.32", {Fraction("3.32"): Fraction(10, 3)}),
        ("10 / 3 = 3.24, or 1 / 101 = 0.00", {Fraction("3.24"): Fraction(10, 3)}),
        ("1 / 2 = 0.6", {Fraction("0.6"): Fraction(1, 2)}),
        ("5 / 2 = 2, or 5 / 2 = 3", {}),
    ],
)
def test_corrections_propagate_and_allow_rounding(chain, expected):
    assert find_corrections(chain) == expected
