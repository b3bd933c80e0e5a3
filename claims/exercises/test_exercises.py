"""Runs the grader's checks on `--solution FILE`, or by default on the reference solutions."""

import pytest

from cot.grading.exercise import make_local_runner
from cot.grading.grader import run_checks
from cot.storage.files import write_atomically


def report_measurements(result, solution_path):
    """Return a lab's measurements as lines, and save their plot next to the student's solution."""
    lines = result.format_measurements()
    if solution_path:
        plot_path = solution_path.with_name(f"cot-{result.exercise}.png")
        write_atomically(plot_path, result.render_plot("png"))
        lines.append(f"wrote {plot_path}")
    return lines


def test(exercise, worker_session, seed, request):
    if worker_session:
        with worker_session.open_exercise(exercise.name) as student:
            results = list(run_checks(exercise, student, seed))
    else:
        results = list(run_checks(exercise, make_local_runner(exercise.solution), seed))
    earned = sum(result.earned for result in results)
    request.node.user_properties.append(("points", (earned, exercise.points)))
    for result in (result for result in results if result.bars):
        for line in report_measurements(result, request.config.option.cot_solution):
            request.node.user_properties.append(("measured", f"{exercise.name}: {line}"))

    failures = [result for result in results if result.feedback]
    if failures:
        report = f"{earned:g} of {exercise.points:g} points"
        for failure in failures:
            points = f"{failure.earned:g} of {failure.points:g}"
            report += f"\n\n{failure.check} ({points})\n{failure.feedback}"
        pytest.fail(report, pytrace=False)
