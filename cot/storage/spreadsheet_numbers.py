"""Numbers as spreadsheets write them, in any locale.

>>> [normalize_number(cell) for cell in ["7,5", "1.250,5", "1,250.5", "1 250", "'−3", "1,250"]]
['7.5', '1250.5', '1250.5', '1250', '-3', '1,250']
"""

import re

from cot.errors import InputError

# 1 250 or 1,250,000 or 1.250,5: the groups of three digits can only be thousands.
_THOUSANDS = re.compile(
    r"[-+]?\d{1,3}(?P<separator>[.,\s'])\d{3}((?P=separator)\d{3})*"
    r"((?!(?P=separator))[.,]\d+)?( ?[%€])?"
)
_DECIMAL_COMMA = re.compile(r"[-+]?((0|\d{4,}),\d+|\d*,(\d{1,2}|\d{4,}))( ?[%€])?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}( ?[%€])?")
# The grouped form comes first, so that 12,000 is not read as 12 with three decimals.
_INTEGER = re.compile(r"'?([1-9]\d{0,2}([.,\s'])\d{3}(?:\2\d{3})*|\d+)(?:[.,]0+)?")


def is_ambiguous_number(text: str) -> bool:
    """Return whether the separator, as in 1,250 or 1.250, could mark decimals or thousands."""
    return bool(_AMBIGUOUS.fullmatch(text))


def normalize_number(cell: str) -> str:
    """Rewrite an unambiguous number with a decimal point and no thousands separator."""
    text = cell.strip().removeprefix("'").replace("−", "-")
    if _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    grouped = _THOUSANDS.fullmatch(text)
    if grouped and not is_ambiguous_number(text) and not text.lstrip("+-").startswith("0"):
        return text.replace(grouped["separator"], "").replace(",", ".")
    return text


def parse_number(cell: str, location: str) -> float:
    """Return the cell's value. `location` names the file and the line for the error message."""
    text = normalize_number(cell)
    if not re.fullmatch(r"[-+]?(\d{1,9}(\.\d*)?|\.\d+)", text):
        raise InputError(f"{location}: {cell!r} is not a number such as 7.5")
    return float(text)


def normalize_integer(cell: str) -> str:
    """Undo a spreadsheet's formatting of an integer, such as an id: 1,234 or 1234.0 gives 1234."""
    match = _INTEGER.fullmatch(cell.strip())
    return re.sub(r"\D", "", match[1]) if match else cell
