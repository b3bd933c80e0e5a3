"""Decoding of text and CSV files."""

import pytest

from cot.errors import InputError
from cot.storage.tables import read_table, read_text

EXCEL_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", EXCEL_ENCODINGS)
@pytest.mark.parametrize("name", ["é", "Zoë", "Müller", "ñ", "Šárka", "Œ", "5 €", "O’Neil"])
def test_short_csv_keeps_non_ascii_characters(encoding, name, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(f"id;name\r\n1;{name}\r\n".encode(encoding))
    assert read_table(path, ["id", "name"]).rows == {2: ["1", name]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_empty_file_is_empty_text_without_warning(encoding, tmp_path, caplog):
    path = tmp_path / "a.csv"
    path.write_bytes("".encode(encoding))
    assert read_text(path) == "" and not caplog.records


@pytest.mark.parametrize(
    "content",
    [b"PK\x03\x04\x14\x00", "id,name".encode("utf-16-le"), "id,name\n1,Hélène".encode("mac-roman")],
    ids=["zip", "utf-16-without-bom", "invalid-in-windows-1252"],
)
def test_binary_file_and_unknown_encoding_are_rejected(content, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.csv is not text"):
        read_text(path)


def test_file_over_size_limit_is_rejected(tmp_path):
    path = tmp_path / "a.csv"
    with path.open("wb") as file:
        file.truncate(200 * 2**20 + 1)
    with pytest.raises(InputError, match="larger than the limit of 200 MB"):
        read_text(path)
