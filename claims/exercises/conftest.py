"""Loads the exercises and `--solution FILE` once, and prints the total points after the run."""

import pytest

from cot.errors import InputError, UnreadableSubmissionError, WorkerStoppedError
from cot.grading.exercise import load_private_exercises, load_public_exercises, select_exercises
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.sandbox.session import Session
from cot.grading.solution import find_solution, get_solution_type, has_definition
from cot.grading.submissions import add_sibling_modules, find_submissions
from cot.storage.tables import escape_control_characters

EXERCISES_KEY = pytest.StashKey()
SESSION_KEY = pytest.StashKey()


def read_solution(path, exercises):
    """Select the solution as `cot grade` does."""
    submission, *others = find_submissions(path)
    if others or not get_solution_type(path.name):
        raise UnreadableSubmissionError("--solution takes one student's .py, .ipynb or .zip")
    solution = find_solution(submission.read_files(), [exercise.name for exercise in exercises])
    if get_solution_type(path.name) == "zip":  # it contains its own modules
        return solution
    return add_sibling_modules(solution, path)


def select_attempted_exercises(solution, available):
    """Return the labs that `solution` defines, and the other exercises unless it has only labs."""
    # Ignore the sibling modules, which may be solutions to other assignments.
    main_files = {name: code for name, code in solution.files.items() if name == solution.main_file}
    code = solution._replace(files=main_files).join_sources()
    defined = [exercise for exercise in available if has_definition(code, [exercise.name])]
    labs = [exercise for exercise in defined if exercise.lab]
    if labs and len(labs) == len(defined):
        return labs
    return select_exercises(available, None) + labs


def pytest_configure(config):
    option = config.option
    try:
        available = load_public_exercises() + load_private_exercises(option.cot_exercises)
        selected = select_exercises(available, option.cot_exercise)
        config.stash[EXERCISES_KEY] = selected
        if option.cot_solution:
            candidates = selected if option.cot_exercise else available
            solution = read_solution(option.cot_solution, candidates)
            if not option.cot_exercise:
                config.stash[EXERCISES_KEY] = select_attempted_exercises(solution, available)
            session = Session(solution, Sandbox("none"))
            config.add_cleanup(session.close)
            session.start_worker()
            config.stash[SESSION_KEY] = session
    except (InputError, OSError) as error:
        raise pytest.UsageError(str(error)) from None
    except (UnreadableSubmissionError, WorkerStoppedError) as error:
        raise pytest.UsageError(f"{option.cot_solution} could not be loaded: {error}") from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session):
    if not session.items:
        names = ", ".join(exercise.name for exercise in session.config.stash[EXERCISES_KEY])
        raise pytest.UsageError(f"no exercise is selected; there are: {names}")


def pytest_generate_tests(metafunc):
    exercises = metafunc.config.stash[EXERCISES_KEY]
    metafunc.parametrize("exercise", exercises, ids=lambda exercise: exercise.name)


@pytest.fixture
def worker_session(pytestconfig):
    """The `Session` that runs the student's solution, or None without `--solution`."""
    return pytestconfig.stash.get(SESSION_KEY, None)


def pytest_terminal_summary(terminalreporter):
    session = terminalreporter.config.stash.get(SESSION_KEY, None)
    for statement in session.skipped if session else []:
        terminalreporter.write_line(f"Skipped: {escape_control_characters(statement)}")
    reports = terminalreporter.stats.get("passed", []) + terminalreporter.stats.get("failed", [])
    scores = []
    for report in reports:
        for line in (value for name, value in report.user_properties if name == "measured"):
            terminalreporter.write_line(line)
        scores += [value for name, value in report.user_properties if name == "points"]
    if not scores:
        return
    total = sum(earned for earned, _ in scores)
    maximum = sum(points for _, points in scores)
    label = terminalreporter.config.option.cot_solution or "The lecture's own functions"
    terminalreporter.write_line(f"{label}: {total:g} of {maximum:g} points in all", bold=True)
