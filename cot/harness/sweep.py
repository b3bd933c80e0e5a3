"""A sweep reruns the claims for several seeds and precisions, to measure how the figures vary."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tqdm import tqdm

from cot.errors import InputError
from cot.harness import ledger
from cot.harness.results import NOT_SELECTED, ClaimResult, Run, Status
from cot.harness.runs import read_run, run_claims, write_run
from cot.harness.tolerance import apply_swept_tolerance
from cot.places import CLAIMS
from cot.stats import Figure
from cot.storage.files import hash_source, hash_values, list_visible_files, write_atomically
from cot.storage.resumable import ResumableDirectory

_MAX_MEGABYTES = 50  # of the claims directory, which is sent with every job


class Job(NamedTuple):
    seed: int
    precision: str
    pytest_arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"seed-{self.seed}-{self.precision}"


SweepResults = dict[str, dict[Job, ClaimResult]]  # by claim id, then by job


def run_jobs(
    claims_directory: Path, jobs: Sequence[Job], output_directory: Path, executor: Executor
) -> SweepResults:
    """Run and save the jobs that `output_directory` lacks, and return the results of all jobs."""
    files = _read_claim_files(claims_directory, output_directory.resolve())
    version = hash_source(CLAIMS / "recipes.py")
    digest = hash_values(version, files)
    # A path depends on the code and the arguments, so an outdated result is never reused.
    paths = {
        job: output_directory / hash_values(digest, job.pytest_arguments) / f"{job}.json"
        for job in jobs
    }
    with ResumableDirectory(output_directory).lock_directory():
        pending = [job for job in jobs if not _has_intact_run(paths[job])]
        futures = {executor.submit(_run_job, files, version, job): job for job in pending}
        done_count = len(jobs) - len(pending)
        completed = tqdm(as_completed(futures), "sweep", len(jobs), initial=done_count, unit="run")
        for future in completed:
            write_run(paths[futures[future]], future.result())

    results: SweepResults = defaultdict(dict)
    for job, path in paths.items():
        for claim in read_run(path).claims:
            results[claim.id][job] = claim
    return results


def _has_intact_run(path: Path) -> bool:
    try:
        return not read_run(path).edited
    except FileNotFoundError, InputError:
        return False


def _read_claim_files(directory: Path, excluded: Path) -> dict[str, bytes]:
    """Return each file's content by its relative name, except ledgers and files in `excluded`."""
    visible = list_visible_files(directory)
    paths = {name: path for name, path in visible.items() if path.name != ledger.FILE_NAME}
    size = sum(path.stat().st_size for path in paths.values())
    if not paths or size > _MAX_MEGABYTES * 2**20:
        raise InputError(
            f"{directory} has {size:,} bytes; expected claims, up to {_MAX_MEGABYTES} MB"
        )
    return {name: path.read_bytes() for name, path in paths.items() if excluded not in path.parents}


def _run_job(files: Mapping[str, bytes], version: str, job: Job) -> Run:
    """Run the claims in a temporary copy of `files`, so that a worker needs no shared disk."""
    if hash_source(CLAIMS / "recipes.py") != version:
        raise InputError("a worker has another version of cot; install the same one everywhere")
    options = ["--evidence=quotable", f"--seed={job.seed}", f"--precision={job.precision}"]
    if job.seed == 0:  # otherwise this seed would load the committed checkpoints
        options.append("--retrain")
    env = {**os.environ, "OMP_NUM_THREADS": "1", "GITHUB_STEP_SUMMARY": ""}
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "claims")
        for name, content in files.items():
            write_atomically(directory / name, content)
        return run_claims(directory, [*options, *job.pytest_arguments], env)


def _group_figures(claims: Iterable[ClaimResult]) -> dict[str, list[Figure]]:
    figures_by_name = defaultdict(list)
    for claim in claims:
        for name, figure in claim.all_figures.items():
            figures_by_name[name].append(figure)
    return figures_by_name


def summarize_sweep(results: SweepResults) -> Iterator[str]:
    """Yield lines with each claim's pass count, the ranges of its figures, and its failures."""
    for id, claims in results.items():
        ran = {job: claim for job, claim in claims.items() if claim.status is not Status.NOT_RUN}
        first = next(iter(claims.values()))
        if ran:
            pass_count = sum(claim.status is Status.HOLDS for claim in ran.values())
            is_uncontrolled = any(claim.verdict is Status.UNCONTROLLED for claim in ran.values())
            suffix = " (uncontrolled)" if is_uncontrolled else ""
            yield f"{id}: holds in {pass_count} of {len(ran)} runs{suffix}"
        elif first.reason != NOT_SELECTED:
            yield f"{id}: not-run: {first.reason}"
        for name, figures in _group_figures(claims.values()).items():
            yield f"    {name:28}{min(figures).quoted} to {max(figures).quoted}"
        for job, claim in ran.items():
            if claim.status is not Status.HOLDS:
                yield f"    {job}: {claim.reason}"


def update_tolerances(claims_directory: Path, results: SweepResults) -> int:
    """Set the ledger's tolerances from a sweep, and return how many were set."""
    path = claims_directory / ledger.FILE_NAME
    entries = ledger.read_ledger(path)
    if not entries:
        raise InputError(f"there is no ledger at {path}; run pytest with --accept first")
    count = 0
    for id, claims in results.items():
        # A tolerance must not cover a run in which the claim was false.
        passed = [claim for claim in claims.values() if claim.status is Status.HOLDS]
        accepted = entries[id].figures if id in entries else {}
        for name, figures in _group_figures(passed).items():
            if name in accepted:
                accepted[name] = apply_swept_tolerance(accepted[name], figures)
                count += 1
    ledger.write_ledger(path, entries)
    return count
