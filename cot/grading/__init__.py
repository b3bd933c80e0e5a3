"""Programming exercises and their grading.

`Exercise` defines an exercise and its checks, and `grade_submissions` grades a class. Student code
runs in a worker process that returns only JSON (`sandbox`), and the checks run outside of it.
"""

from cot.errors import WrongAnswerError
from cot.grading.exercise import Exercise, Raised
lazy from cot.grading.batch import grade_submissions

__all__ = ["Exercise", "Raised", "WrongAnswerError", "grade_submissions"]
