"""Copy the unit in a table's heading to each number in its column or row.

The readers mark a table's structure with private-use characters:

>>> text = propagate_units(f"{TABLE}method{CELL}% right{ROW}chain{CELL}98.4 (n=960){TABLE}")
>>> text.split()
['|', 'method', '|', '%', 'right', '|', 'chain', '|', '98.4', '%', '(n=960)', '|']
"""

import re

TABLE = "\ue000"  # before and after a table
ROW = "\ue001"  # between rows
CELL = "\ue002"  # between cells
MERGED = "\ue003"  # in a cell that is merged with the previous one

_UNIT = re.compile(r"(?<!\d)(?<!\d )(?:(?P<percent>%|\bper ?cent\b)|\b(?:points|pts|pp)\b)", re.I)
# A number with no unit, optionally followed by a margin or a footnote.
_BARE_NUMBER = re.compile(r"\s*[-+<>≈~]? ?\d+(?:[.,]\d+)?(?=\s*$|\s*[±(\[*^†])")


def propagate_units(text: str) -> str:
    """Also replace each marker by |. Line breaks are preserved."""
    rows = []
    for table in text.split(TABLE):
        column_units: dict[int, str] = {}
        for row in table.split(ROW):
            cells = row.split(CELL)
            for column, cell in enumerate(cells if len(cells) > 1 else []):
                if number := _BARE_NUMBER.match(cell):
                    unit = _parse_unit(cells[0]) or column_units.get(column, "")
                    cells[column] = number[0] + unit + cell[number.end() :]
                elif MERGED in cell and column - 1 in column_units:
                    column_units[column] = column_units[column - 1]
                elif unit := _parse_unit(cell):
                    column_units[column] = unit
            rows.append(" | ".join(cells))
    return " | ".join(rows).replace(MERGED, "")


def _parse_unit(cell: str) -> str:
    match = _UNIT.search(cell)
    if not match or re.search(r"\d\s*(%|p)", cell):  # a figure or "95% interval" is no heading
        return ""
    return " %" if match["percent"] else " points"
