"""Grades a class: from the download of its submissions to grades, feedback and a gradebook."""

import os
import site
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from cot.errors import InputError
from cot.grading.exercise import PUBLIC_DIRECTORY, load_exercises
from cot.grading.grader import Grader
from cot.grading.lms.gradebook import read_adjustments, read_gradebook
from cot.grading.lms.groups import match_submissions
from cot.grading.report import ClassReport
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.sandbox.session import check_sandbox
from cot.grading.submissions import Submission, find_submissions
from cot.storage.files import hash_source, hash_values, report_corrupt_file
from cot.storage.resumable import ResumableDirectory

_SETTINGS_FILE = "records/batch.json"
_MAX_PENDING_GRADES = 200  # bounds memory use for a class of any size


def grade_submissions(
    source: Path | str,
    output_directory: Path | str,
    *,
    exercise_names: Sequence[str] | None = None,
    private_directory: Path | str | None = None,
    gradebook_path: Path | str | None = None,
    column: str | None = None,
    seed: int = 0,
    cpu_seconds: int = 10,
    use_sandbox: bool = True,
) -> ClassReport:
    """Grade every submission in `source`, and write the results to `output_directory`.

    `source` is a zip from Canvas or Moodle, a directory, or one student's file. The keyword
    arguments are the options of `cot grade`; `private_directory` is its `--exercises`. A repeated
    call reuses the saved grades. Invalid input raises `InputError` before any submission runs.

    Returns the report: `results` has a `StudentResult` for each student, and `notices` lists what
    the grader should review.
    """
    # These are imported late, where a failure would be attributed to a submission.
    for library in ("nbformat", "matplotlib", "IPython"):
        if not find_spec(library):
            raise ModuleNotFoundError(f"No module named {library!r}", name=library)
    source = Path(source)
    private_directory = Path(private_directory) if private_directory else None
    gradebook_path = Path(gradebook_path) if gradebook_path else None
    # A conflict with one edited file must not stop the whole class.
    directory = ResumableDirectory(Path(output_directory), rename_conflicts=True)
    if source.resolve().is_relative_to(directory.path.resolve()):
        raise InputError(f"--out {directory.path} must not be or contain the submissions, {source}")
    if column and not gradebook_path:
        raise InputError(f"--column {column!r} requires --gradebook")
    if gradebook_path and gradebook_path.resolve() == (directory.path / "gradebook.csv").resolve():
        raise InputError(f"--gradebook {gradebook_path} is an output file; pass the LMS's export")
    grader_paths = [path for path in (directory.path, gradebook_path, private_directory) if path]
    sandbox = Sandbox("bubblewrap" if use_sandbox else "none", [source, *grader_paths], cpu_seconds)

    with directory.lock_directory():
        exercises = load_exercises(private_directory, exercise_names)
        names = [exercise.name for exercise in exercises]
        gradebook = read_gradebook(gradebook_path, column) if gradebook_path else None
        submissions = find_submissions(source, grader_paths, gradebook.roster if gradebook else {})
        if gradebook:
            submissions = match_submissions(gradebook, submissions)
        ids = {submission.id for submission in submissions}
        check_sandbox(sandbox)
        _check_previous_settings(directory, seed, names, submissions, gradebook is not None)
        adjustments = read_adjustments(directory.path / "adjustments.csv", ids)

        report = ClassReport(directory, exercises, adjustments, gradebook)
        code_digest = _hash_code(private_directory)
        grader = Grader(exercises, sandbox, seed, directory.path / "records", code_digest)
        _grade_concurrently(grader, submissions, report)

        # A later run must include the graded students, but not a stray file.
        graded_ids = [result.id for result in report.results if result.status == "graded"]
        settings = {"seed": seed, "exercises": names, "ids": graded_ids}
        directory.write_settings(_SETTINGS_FILE, settings)
        report.write_class_files()
    return report


def _check_previous_settings(
    directory: ResumableDirectory,
    seed: int,
    exercise_names: list[str],
    submissions: Sequence[Submission],
    has_gradebook: bool,
) -> None:
    """Allow additional students, and reject any other change: it would overwrite valid grades."""
    previous = directory.read_settings(_SETTINGS_FILE)
    if not previous:
        return
    path = directory.path / _SETTINGS_FILE
    changes = []
    with report_corrupt_file(path, "if the options are unchanged, delete it and run again"):
        if previous["seed"] != seed:
            changes.append(f"--seed {previous['seed']}")
        if previous["exercises"] != exercise_names:
            changes.append(f"--exercise {' '.join(previous['exercises'])}")
        previous_ids = set(previous["ids"])
    if (directory.path / "gradebook.csv").exists() and not has_gradebook:
        changes.append("a --gradebook")

    absent_ids = previous_ids - {submission.id for submission in submissions if submission.entries}
    # Release 0.1.0 parsed another part of some file names as the id, so accept any part.
    file_names = [name for submission in submissions for name in submission.lms_file_names]
    name_parts = "".join(f"_{name.replace('.', '_')}_" for name in file_names)
    absent = sorted(id for id in absent_ids if f"_{id}_" not in name_parts)
    if absent:
        changes.append(f"students who are not in this one ({len(absent)}, such as {absent[:3]})")
    directory.reject_changes(changes)
    # Add the file to the manifest. Earlier releases did not, so it would count as a user's file.
    directory.write_file(_SETTINGS_FILE, path.read_bytes())


def _hash_code(private_directory: Path | None) -> str:
    """Hash the code that a grade depends on: the package, the exercises and installed libraries."""
    exercise_files = list(PUBLIC_DIRECTORY.glob("*.py"))
    if private_directory:
        exercise_files += private_directory.glob("*.py")
    installed = [path for root in site.getsitepackages() for path in Path(root).glob("*")]
    library_names = sorted(path.name for path in installed if path.name != "__pycache__")
    return hash_values(hash_source(*exercise_files), library_names)


def _grade_concurrently(grader: Grader, submissions: list[Submission], report: ClassReport) -> None:
    pool = ThreadPoolExecutor(os.cpu_count())  # threads suffice: they wait for worker processes
    try:
        grades = pool.map(grader.grade_submission, submissions, buffersize=_MAX_PENDING_GRADES)
        pairs = zip(submissions, grades, strict=True)
        for submission, grade in tqdm(pairs, "grading", total=len(submissions), unit="student"):
            report.add_grade(submission, grade)
    finally:
        pool.shutdown(cancel_futures=True)
