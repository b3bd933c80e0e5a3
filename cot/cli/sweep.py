import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Literal

lazy from distributed import Client

from cot.cli.options import ClaimsDirectory, NonNegative, Out, Positive, PytestArgument
from cot.errors import InputError
from cot.harness.options import get_option_name
from cot.places import find_course
lazy from cot.harness.sweep import Job, run_jobs, summarize_sweep, update_tolerances


def run_sweep(
    *pytest_arguments: PytestArgument,
    seeds: Positive = 20,
    first_seed: NonNegative = 10_000,
    precision: Literal["auto", "float32", "bfloat16", "both"] = "auto",
    jobs: Positive | None = None,
    output_directory: Out = Path("sweep"),
    scheduler: str | None = None,
    set_tolerances: bool = False,
    claims_directory: ClaimsDirectory = None,
) -> int:
    """Retrain and rerun claims on many seeds, to see how far their figures vary.

    Other options go to pytest.

    For example:
      cot sweep --seeds 20 --claim leader-bridge

    Args:
        seeds: The number of seeds to run.
        first_seed: The seed to count up from. The recipes were tuned on seeds below the default.
        precision: The dtype for training: auto prefers bfloat16, and both runs each seed twice.
        jobs: The number of concurrent runs. The default is one for each core.
        output_directory: The directory that stores each run, so that the same command resumes.
        scheduler: The address of a Dask cluster to use in place of local processes.
        set_tolerances: Set each figure's drift tolerance in ledger.json from its spread.
    """
    if any(get_option_name(token) in ("--seed", "--cot-seed") for token in pytest_arguments):
        raise InputError("a sweep takes --seeds and --first-seed, not --seed")
    directory = find_course(claims_directory).claims
    precisions = ["float32", "bfloat16"] if precision == "both" else [precision]
    grid = product(range(first_seed, first_seed + seeds), precisions)
    job_list = [Job(seed, dtype, pytest_arguments) for seed, dtype in grid]
    print(f"Running the claims in {directory}", flush=True)
    with _open_executor(scheduler, jobs) as executor:
        results = run_jobs(directory, job_list, output_directory, executor)

    print("\n".join(summarize_sweep(results)))
    if set_tolerances:
        count = update_tolerances(directory, results)
        print(f"Set {count} tolerances in the ledger.")
    claims = [claim for by_job in results.values() for claim in by_job.values()]
    return 1 if any(claim.status.is_failure for claim in claims) else 0


@contextmanager
def _open_executor(scheduler: str | None, worker_count: int | None) -> Iterator[Executor]:
    if scheduler:  # if a worker dies, Dask reassigns its job
        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False)
    else:  # threads suffice, because each job only waits for a subprocess
        pool = ThreadPoolExecutor(worker_count or os.cpu_count())
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
