from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cot.cli.options import ExerciseNames, GradingSeed, Positive, PrivateDirectory
lazy from cot.grading import grade_submissions


def run_grade(
    submissions: Path,
    /,
    *,
    out: Path,
    gradebook: Path | None = None,
    column: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    cpu_seconds: Positive = 10,
    no_sandbox: bool = False,
    exercise: ExerciseNames = None,
    exercises: PrivateDirectory = None,
    seed: GradingSeed = 0,
) -> int:
    """Grade students' submissions, running their code in a sandbox.

    To change a grade, edit adjustments.csv in --out and run the command again.

    For example:
      cot grade submissions.zip --out marks --gradebook export.csv

    Args:
        submissions: A zip from Canvas or Moodle, a directory of submissions, or one student's file.
        out: The directory for the grades and the feedback.
        gradebook: A gradebook exported from Canvas or Moodle. A filled copy is written to --out.
        column: The title of the assignment to fill in, if a Canvas gradebook has several.
        cpu_seconds: The CPU time limit for each exercise.
        no_sandbox: Run student code with your own permissions. Only for a disposable machine.
    """
    report = grade_submissions(
        submissions,
        out,
        exercise_names=exercise,
        private_directory=exercises,
        gradebook_path=gradebook,
        column=column,
        seed=seed,
        cpu_seconds=cpu_seconds,
        use_sandbox=not no_sandbox,
    )
    for notice in report.notices:
        print(notice)
    status_counts = Counter(result.status for result in report.results)
    print(", ".join(f"{count} {status}" for status, count in status_counts.items()))
    tables = "grades.csv, gradebook.csv" if gradebook else "grades.csv"
    print(f"Wrote {tables}, summary.html and feedback/ in {out}")
    return 1 if status_counts["grader-error"] else 0
