"""The entry point in Gradescope's container: grades one submission and writes results.json."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from cot.grading.exercise import load_private_exercises, load_public_exercises, select_exercises
from cot.grading.grader import CheckScore, Grade, Grader
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.submissions import Submission, list_directory
from cot.storage.files import write_atomically


def _make_test(result: CheckScore, visibility: str) -> dict[str, Any]:
    return {
        "name": f"{result.exercise}: {result.check}",
        "score": result.earned,
        "max_score": result.points,
        "output": "\n".join([result.feedback, *result.format_measurements()]).strip(),
        "visibility": visibility,
    }


def _make_practice_test(result: CheckScore) -> dict[str, Any]:
    """A practice test uses the public inputs, is visible immediately, and awards no points."""
    test = _make_test(result, "visible")
    return test | {
        "name": f"On public inputs, {test['name']}",
        "score": 0,
        "max_score": 0,
        "status": "failed" if result.feedback else "passed",
        "output": test["output"] or "Passed.",
    }


def compute_results(
    submission: Submission,
    settings: dict[str, Any],
    private_directory: Path | None,
    sandbox: Sandbox,
) -> dict[str, Any]:
    """Return results.json. Students can resubmit, so results on private inputs start hidden."""
    private = load_private_exercises(private_directory)
    exercises = select_exercises(load_public_exercises() + private, settings["exercises"])
    public = [exercise for exercise in exercises if exercise not in private]
    visibility = dict.fromkeys(settings["exercises"], settings["visibility"])
    practice = Grade("graded")
    if settings["seed"] == 0:
        visibility |= {exercise.name: "visible" for exercise in public}
    elif public and settings["visibility"] != "visible":
        # This runs first, so that student code cannot leak private inputs into its feedback.
        practice = Grader(public, sandbox).grade_submission(submission)

    grade = Grader(exercises, sandbox, settings["seed"]).grade_submission(submission)
    for attempt in (practice, grade):
        if attempt.status == "grader-error":
            sys.exit(attempt.message)  # without results.json, Gradescope reports a failure
    if grade.copied:  # only staff see stdout
        print(f"This looks like a copy of the public solution to {', '.join(grade.copied)}.")
    shown = practice if practice.marks else grade  # both have the same loading messages
    messages = [shown.message, *(f"Skipped: {statement}" for statement in shown.skipped)]
    tests = [_make_practice_test(result) for result in practice.marks]
    tests += [_make_test(result, visibility[result.exercise]) for result in grade.marks]
    return {
        "score": grade.sum_earned_points(),
        "output": "\n".join(messages).strip(),
        "output_format": "text",
        "test_output_format": "text",
        "tests": tests,
    }


def main(root: Path) -> None:
    if os.geteuid() != 0:
        sys.exit("the autograder must start as root, to run student code as another user")
    settings = json.loads((root / "source/settings.json").read_bytes())
    private = root / "source/exercises"
    sandbox = Sandbox("user", memory_megabytes=400)  # the container has 768 MB
    files = [entry for entry in list_directory(root / "submission") if not entry.is_directory]
    submission = Submission(student="", id="", entries=files)
    results = compute_results(submission, settings, private if private.exists() else None, sandbox)
    write_atomically(root / "results/results.json", json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
