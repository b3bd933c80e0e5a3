"""Run the claims in a subprocess, and save or load a run in the format of `--claims-json`."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cot.errors import IncompleteRunError, InputError
from cot.harness.drift import compare_with_ledger
from cot.harness.full_results import fill_from_ledger
from cot.harness.ledger import FILE_NAME, Ledger, find_ledger_path, read_ledger
from cot.harness.options import add_prefix
from cot.harness.results import Run
from cot.places import CLAIMS, find_course
from cot.storage.files import hash_json, report_corrupt_file, write_atomically
from cot.storage.migrations import FORMAT_VERSION, migrate_run, read_json


def write_run(path: Path, run: Run) -> None:
    content = {"format": FORMAT_VERSION, **run.model_dump()}
    content["checksum"] = hash_json(content)
    write_atomically(path, json.dumps(content, indent=1))


def read_run(path: Path) -> Run:
    """Load a complete run, and set its `edited` if the checksum does not match."""
    with report_corrupt_file(path, "it is not a run; regenerate it with cot check --claims-json"):
        content = read_json(path, migrate_run)
        is_edited = content.pop("checksum", None) != hash_json(content)
        del content["format"]
        run = Run.from_fields(content | {"edited": is_edited}, "invalid", ValueError)
    if run.errors or not run.claims:
        causes = "; ".join(run.errors) or "it has no claims"
        raise IncompleteRunError(f"the run in {path} is incomplete: {causes}")
    return run


def build_pytest_options(directory: Path, options: Sequence[str]) -> list[str]:
    # The built-in lecture ignores the settings of any project in the working directory.
    settings = ["-c", str(CLAIMS / "pytest.ini")] if directory == CLAIMS else []
    return [*settings, "-p", "no:cacheprovider", *add_prefix(options)]


def run_claims(
    directory: Path,
    options: Sequence[str],
    env: Mapping[str, str] | None = None,
    quiet: bool = True,
) -> Run:
    with TemporaryDirectory() as temporary_directory:
        run_path = Path(temporary_directory, "run.json")
        options = build_pytest_options(directory, ["-q", f"--claims-json={run_path}", *options])
        command = [sys.executable, "-m", "pytest", str(directory), *options]
        process = subprocess.run(command, env=env, capture_output=quiet, text=True)
        if process.returncode in (0, 1) and run_path.exists():  # 1: some tests failed
            with suppress(IncompleteRunError):  # pytest's output has the cause
                return read_run(run_path)

    message = f"the claims in {directory} did not complete (exit status {process.returncode})"
    if quiet:
        output = process.stdout + process.stderr
        message += f":\n{output[-2000:]}"
    raise InputError(message)


def read_course_ledger(claims_directory: Path | None, saved_run: Path | None) -> Ledger:
    """Return the entries of every ledger that the course's claims can have."""
    directories = [find_course(claims_directory).claims]
    if saved_run and not claims_directory:  # find_course ignores a ./claims with no recipes.py
        directories.append(Path("claims").resolve())
    entries: Ledger = {}
    for directory in dict.fromkeys(directories):
        nearest = find_ledger_path(directory, Path.cwd())
        for path in sorted({nearest, *directory.rglob(FILE_NAME)}):
            entries |= read_ledger(path)
    return entries


def load_results(
    claims_directory: Path | None,
    saved_run: Path | None,
    pytest_arguments: Sequence[str] = (),
    claim_ids: Sequence[str] = (),
    quiet: bool = False,
) -> Run:
    """Read `saved_run`, or else run the claims in `claim_ids` (by default, all of them).

    The run is compared with the current ledger, which also supplies the full figures that it lacks.
    """
    course = find_course(claims_directory)
    if not saved_run:
        print(f"Running the claims in {course.claims}", flush=True)
        selection = [f"--claim={claim_id}" for claim_id in claim_ids]
        run = run_claims(course.claims, [*selection, *pytest_arguments], quiet=quiet)
    elif pytest_arguments:
        raise InputError("--from takes a saved run, so it takes no options for running claims")
    else:
        run = read_run(saved_run)

    entries = read_course_ledger(claims_directory, saved_run)
    compared = [compare_with_ledger(claim, entries, run.seed) for claim in run.claims]
    claims = [fill_from_ledger(claim, entries, run, course) for claim in compared]
    return run.model_copy(update={"claims": claims})
