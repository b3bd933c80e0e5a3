"""The built-in tasks, by name. A task's default model is the course's first recipe for it.

>>> find_task("cups 3 1-3 2-5").name, find_task("4 9 10 13").name
('cups', 'game-of-24')
"""

from cot.tasks.arithmetic import Arithmetic
from cot.tasks.base import BaseTask, split_words
from cot.tasks.cups import Cups, Sums
from cot.tasks.divisible import Counting, Sorting
from cot.tasks.game24 import Game24
from cot.tasks.prices import Prices
from cot.tasks.symbolic import CoinFlip, LastLetter
from cot.tasks.two_hop import TwoHop

# If a question matches the syntax of two tasks, the first of them gets it.
_TASKS: list[BaseTask] = [
    *(TwoHop(), Game24(), Cups(), Arithmetic(), Sums()),
    *(Prices(), CoinFlip(), LastLetter(), Sorting(), Counting()),
]
TASK_REGISTRY = {task.name: task for task in _TASKS}


def find_task(question: str) -> BaseTask:
    """Select the task of a typed question by its keyword, else by its syntax, else the first."""
    words = split_words(question)
    by_keyword = [task for task in _TASKS if task.keyword == words[0].lower()]
    by_syntax = [task for task in _TASKS if task.matches_question(words)]
    return (by_keyword or by_syntax or _TASKS)[0]
