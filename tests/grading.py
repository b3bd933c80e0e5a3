"""Helpers for the grading tests."""

import csv
from pathlib import Path

import nbformat
import pytest
from programs import get_sandbox_options

from cot.storage.wheel import create_zip

SOLUTIONS = Path(__file__).parent / "solutions"
PLAIN_SOLUTION = (SOLUTIONS / "plain.py").read_text()
TWO_EXERCISES = ["--exercise", "plurality", "keep_best"]


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def make_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells))


def make_zip(files):
    """Like `create_zip`, but a file's content may also be a string."""
    encoded = {}
    for name, content in files.items():
        encoded[name] = content.encode() if isinstance(content, str) else content
    return create_zip(encoded)


class GradeCommand:
    """Runs `cot grade` on a zip of the given files, in the sandbox if it is usable."""

    def __init__(self, run_cot, directory):
        self.run_cot = run_cot
        self.zip_path = directory / "in.zip"
        self.output_directory = directory / "out"
        self.output = ""  # stdout and stderr of the last run

    def __call__(self, files, *options, status=0):
        """Assert the exit `status`, and return the rows of grades.csv by id."""
        self.zip_path.write_bytes(make_zip(files))
        arguments = [self.zip_path, "--out", self.output_directory, *(options or TWO_EXERCISES)]
        actual_status, self.output = self.run_cot("grade", *arguments, *get_sandbox_options())
        assert actual_status == status, self.output
        if status == 2:
            return None
        return {row["id"]: row for row in read_csv_rows(self.output_directory / "grades.csv")}

    def read_feedback(self, student):
        return next(self.output_directory.glob(f"feedback/{student}-*")).read_text()


@pytest.fixture(name="grade")
def grade_fixture(cot, tmp_path):
    return GradeCommand(cot, tmp_path)
