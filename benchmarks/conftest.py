"""Fixtures for the benchmarks, and the hook that writes their results into docs/figures.md.

Benchmarks assert on elapsed time, so they are separate from the tests and need an idle machine.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from importlib.metadata import version
from platform import python_version
from typing import NamedTuple

import pytest

from cot.places import ROOT

TABLE_LINES = defaultdict(dict)  # for each table in docs/figures.md, its lines by their first cell

# A child's peak RSS starts at its parent's RSS, so this small process launches the command.
LAUNCHER_SOURCE = """
import contextlib, json, resource, subprocess, sys, threading, time
import psutil

memory_samples = []

def sample_memory():
    while True:
        time.sleep(0.25)
        with contextlib.suppress(psutil.Error):
            descendants = psutil.Process().children(recursive=True)
            usages = [descendant.memory_info() for descendant in descendants]
            shared = [getattr(usage, "shared", 0) for usage in usages]  # libraries, counted once
            total_rss = sum(usage.rss for usage in usages)
            memory_samples.append(total_rss - sum(shared) + max(shared, default=0))

threading.Thread(target=sample_memory, daemon=True).start()
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
seconds = time.perf_counter() - start_time
unit = 1 if sys.platform == "darwin" else 1024  # ru_maxrss is in bytes on macOS, in kB on Linux
max_rss = unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([status, seconds, max([max_rss, *memory_samples])]))
"""


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # peak memory, summed over the command's processes


def pytest_addoption(parser):
    parser.addoption("--write-figures", action="store_true", help="update docs/figures.md")


@pytest.fixture
def add_row(benchmark):
    """A function that adds a row to a table in docs/figures.md, and to the benchmark's record."""

    def append_cells(table, *cells):
        TABLE_LINES[table][cells[0]] = f"| {' | '.join(cells)} |"
        benchmark.extra_info.setdefault("rows", []).append(cells)

    return append_cells


@pytest.fixture(scope="session")
def release_directory(tmp_path_factory):
    """A directory with the files of release 0.1.0."""
    directory = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", "00e09b0"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    return directory


@pytest.fixture
def measure_command(tmp_path):
    """A function that runs `python -m ARGUMENTS` with an empty cache, and measures it."""

    def run_module(*arguments, cwd=None):
        cache_directory = tmp_path / f"cache-{time.monotonic_ns()}"
        env = {**os.environ, "COT_CACHE": str(cache_directory), "GITHUB_STEP_SUMMARY": ""}
        launcher = [sys.executable, "-c", LAUNCHER_SOURCE]
        command = [*launcher, sys.executable, "-m", *map(str, arguments)]
        completed = subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, check=True
        )
        status, seconds, peak_bytes = json.loads(completed.stdout)
        output = completed.stderr
        # A sweep exits with status 1 if a claim fails on some seed, but its timing is still valid.
        assert status == 0 or (status == 1 and "holds in" in output), output[-3000:]
        return Measurement(seconds, peak_bytes / 2**20)

    return run_module


def pytest_terminal_summary(terminalreporter, config):
    for table, lines in TABLE_LINES.items():
        terminalreporter.section(table)
        terminalreporter.write_line("\n".join(lines.values()))
    if config.option.write_figures:
        path = ROOT / "docs/figures.md"
        markdown = path.read_text()
        for table, lines in TABLE_LINES.items():
            markdown = update_table(markdown, table, lines)
        markdown = re.sub(r"(?m)^Measured on .*", describe_machine(config), markdown)
        path.write_text(markdown)


def update_table(markdown, table, new_lines):
    """Merge `new_lines` into `table`. Its other rows are kept, so that one file can run alone."""
    # An HTML comment names the table. The header and delimiter rows follow, then the body.
    match = re.search(rf"<!-- {table} -->\n\|.*\n\|.*\n((?:\|.*\n)*)", markdown)
    lines = {}
    for line in match[1].splitlines():
        first_cell = line.removeprefix("| ").split(" | ")[0]
        lines[first_cell] = line
    lines.update(new_lines)
    body = "".join(f"{line}\n" for line in lines.values())
    return markdown[: match.start(1)] + body + markdown[match.end(1) :]


def describe_machine(config):
    from cot.models.hardware import resolve_dtype

    machine = config.hook.pytest_benchmark_generate_machine_info(config=config)
    cpu = machine["cpu"].get("brand_raw", "an unknown CPU")
    precision = str(resolve_dtype("auto", "cpu")).removeprefix("torch.")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    software = f"Python {python_version()}, {libraries}"
    return f"Measured on {os.cpu_count()} cores of {cpu}, in {precision}, with {software}."
