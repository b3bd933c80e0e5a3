"""Numbers as spreadsheets format them in different locales."""

from fractions import Fraction
from random import Random

import pytest

from cot.errors import InputError
from cot.storage.spreadsheet_numbers import (
    is_ambiguous_number,
    normalize_integer,
    normalize_number,
    parse_number,
)

# (thousands separator, decimal separator)
LOCALES = [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("\u202f", ","), ("'", ".")]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("7,5", "7.5"),
        ("0,125", "0.125"),
        ("1234,567", "1234.567"),
        (" '−2,5 ", "-2.5"),
        ("12,5 %", "12.5 %"),
        ("1.250.000", "1250000"),
        ("1,250,000.125", "1250000.125"),
        ("1\u00a0250,5", "1250.5"),
    ],
)
def test_unambiguous_number_is_normalized(cell, expected):
    assert normalize_number(cell) == expected and not is_ambiguous_number(cell)


@pytest.mark.parametrize("cell", ["1,250", "1.250", "-999,000", "1,250 €"])
def test_ambiguous_number_is_unchanged(cell):
    assert normalize_number(cell) == cell and is_ambiguous_number(cell)


@pytest.mark.parametrize("cell", ["", "0.125", "1,2,3", "1,250.000,5", "12 34", "Paris, France"])
def test_other_text_is_unchanged(cell):
    assert normalize_number(cell) == cell


def test_parse_number_accepts_decimal_comma():
    assert [parse_number(cell, "") for cell in ("7,5", ",5", "7.", "+1 000")] == [7.5, 0.5, 7, 1000]


@pytest.mark.parametrize("cell", ["", "seven", "nan", "inf", "1e9", "1,250", "50%", "1" * 10])
def test_parse_number_error_names_location_and_value(cell):
    with pytest.raises(InputError, match=f"^a.csv, line 3: '{cell}' is not a number"):
        parse_number(cell, "a.csv, line 3")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("'0042", "0042"),
        ("7.0", "7"),
        ("0.000", "0"),
        ("12,000", "12000"),
        ("1,234.000", "1234"),
        ("7.5", "7.5"),
        ("q-1,234", "q-1,234"),
    ],
)
def test_normalize_integer(cell, expected):
    assert normalize_integer(cell) == expected


def format_number(integer, decimals, locale):
    thousands_separator, decimal_separator = locale
    text = f"{integer:,}".replace(",", thousands_separator)
    return text + decimal_separator + decimals if decimals else text


@pytest.mark.parametrize("locale", LOCALES, ids=repr)
def test_random_number_keeps_its_value_unless_ambiguous(locale):
    rng = Random(0)
    for _ in range(2000):
        integer = rng.randrange(10 ** rng.randint(1, 9))
        decimals = "".join(rng.choices("0123456789", k=rng.randint(0, 5)))
        sign = rng.choice(["", "-"])
        cell = sign + format_number(integer, decimals, locale)
        normalized = normalize_number(cell)
        if is_ambiguous_number(cell):
            assert normalized == cell
        else:
            expected = Fraction(f"{sign}{integer}.{decimals}")
            assert Fraction(normalized) == expected, cell
            assert parse_number(cell, "") == float(expected)


@pytest.mark.parametrize("locale", LOCALES, ids=repr)
def test_random_integer_round_trips(locale):
    rng = Random(0)
    for _ in range(2000):
        integer = rng.randrange(10 ** rng.randint(1, 6)) * rng.choice([1, 1000])
        cell = format_number(integer, rng.choice(["", "0", "00"]), locale)
        assert normalize_integer(cell) == str(integer), cell
