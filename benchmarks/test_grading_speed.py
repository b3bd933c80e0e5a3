"""The speed of `cot grade` on whole classes, and compared with otter-grader."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from clock import format_seconds, time_best_round

from cot.grading.exercise import load_exercises, load_public_exercises, make_local_runner
from cot.places import ROOT
from cot.storage.wheel import create_zip

SOLUTIONS = ROOT / "tests/solutions"
RESEED_STATEMENT = "random = random.Random(STUDENT)"


def write_download(path, source, count):
    code = (SOLUTIONS / source).read_bytes()
    files = {f"student_{i}_{i}_solution.py": code + b"# %d" % i for i in range(count)}
    path.write_bytes(create_zip(files))
    return path


@pytest.mark.parametrize(
    ("source", "kind", "counts", "max_seconds"),
    [
        ("plain.py", "in plain Python", (200, 2000), 0.9),
        ("arrays.py", "that import torch", (20, 200), 3),
    ],
)
def test_class_grading_speed(
    benchmark, add_row, measure_command, tmp_path, source, kind, counts, max_seconds
):
    """`max_seconds` is the limit per submission."""

    def measure_grading(count):
        submissions = write_download(tmp_path / "in.zip", source, count)
        measured = measure_command("cot", "grade", submissions, "--out", tmp_path / str(count))
        assert (tmp_path / f"{count}/grades.csv").read_text().count("graded,false,45,45") == count
        return measured

    small_seconds, small_memory = measure_grading(counts[0])
    large_seconds, large_memory = benchmark.pedantic(measure_grading, counts[1:])
    description = f"`cot grade` on N submissions {kind}"
    sizes = " / ".join(f"{count:,}" for count in counts)
    memory = f"{small_memory:.0f} / {large_memory:.0f} MB"
    add_row("commands", description, sizes, format_seconds(small_seconds, large_seconds), memory)
    assert small_seconds < max_seconds * counts[0]
    assert large_seconds < 10.5 * small_seconds
    assert large_memory < 1.5 * small_memory


@pytest.mark.parametrize(
    "lab", [exercise.name for exercise in load_public_exercises() if exercise.lab]
)
def test_lab_grading_speed(benchmark, add_row, measure_command, tmp_path, lab):
    """Each submission returns different examples, so that the model cache never hits."""

    def measure_grading(count):
        code = (SOLUTIONS / "labs.py").read_text()
        code = code.replace("scratchpads + direct", "scratchpads + direct + direct[:STUDENT]")
        files = {
            f"s_{i}_{i}_a.py": f"{code}STUDENT = {i}; {RESEED_STATEMENT}" for i in range(count)
        }
        encoded = {name: source.encode() for name, source in files.items()}
        (tmp_path / "in.zip").write_bytes(create_zip(encoded))
        out = tmp_path / str(count)
        measured = measure_command(
            "cot", "grade", tmp_path / "in.zip", "--out", out, "--exercise", lab
        )
        assert (out / "grades.csv").read_text().count("graded,false,5,5") == count
        return measured

    small_seconds, small_memory = measure_grading(1)
    large_seconds, large_memory = benchmark.pedantic(measure_grading, [10])
    memory = f"{small_memory:.0f} / {large_memory:.0f} MB"
    description = f"`cot grade` on N submissions of the lab `{lab}`"
    add_row("commands", description, "1 / 10", format_seconds(small_seconds, large_seconds), memory)
    assert small_seconds < 15 and large_seconds < 10 * small_seconds


def format_otter_test(exercise):
    """Return an otter test file with the checks' cases and the reference solution's results."""
    solution = make_local_runner(exercise.solution)
    cases = []

    def record_cases(requested_cases):
        cases.extend(requested_cases)
        return solution(requested_cases)

    for check in exercise.checks:
        check.run(record_cases, exercise.make_rng(check, 0))
    pairs = json.dumps(list(zip(cases, solution(cases), strict=True)))
    return f"""import json
from otter.test_files import test_case
OK_FORMAT, name = False, {exercise.name!r}
@test_case(points=5)
def test_all({exercise.name}):
    for case, expected in json.loads({pairs!r}):
        got = {exercise.name}(*case)
        if isinstance(expected, list):
            got = list(got)
        assert got == expected or abs(got - expected) < 1e-5
"""


@pytest.mark.peer
@pytest.mark.skipif(
    "OTTER" not in os.environ, reason="OTTER must name otter-grader's command, as `make bench` does"
)
def test_speed_against_otter(benchmark, add_row, measure_command, tmp_path):
    names = ["plurality", "confidence", "keep_best"]
    count = 20
    otter = os.environ["OTTER"]
    env = {**os.environ, "PATH": f"{os.path.dirname(otter)}{os.pathsep}{os.environ['PATH']}"}  # noqa: PTH120
    (tmp_path / "tests").mkdir()
    for exercise in load_exercises(names=names):
        (tmp_path / f"tests/{exercise.name}.py").write_text(format_otter_test(exercise))
    subprocess.run([otter, "generate"], cwd=tmp_path, env=env, check=True, capture_output=True)

    def run_otter(i):
        out = tmp_path / str(i)
        out.mkdir()
        command = [otter, "run", "-a", "autograder.zip", "-o", out, SOLUTIONS / "plain.py"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
        tests = json.loads((out / "results.json").read_text())["tests"]
        return sum(test.get("score", 0) for test in tests)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        otter_seconds, scores = time_best_round(lambda: list(pool.map(run_otter, range(count))))
    submissions = write_download(tmp_path / "in.zip", "plain.py", count)
    command = ("cot", "grade", submissions, "--out", tmp_path / "o", "--exercise", *names)
    cot_seconds, _ = benchmark.pedantic(measure_command, command)
    description = f"grading {count} submissions on 3 exercises"
    peer = f"`otter run`, a process a core: {format_seconds(otter_seconds)}"
    add_row(
        "peers",
        description,
        format_seconds(cot_seconds),
        peer,
        f"{otter_seconds / cot_seconds:.1f}",
    )
    assert scores == [15] * count and otter_seconds / cot_seconds >= 10
