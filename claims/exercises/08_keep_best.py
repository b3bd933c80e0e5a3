from itertools import product
from math import inf
from string import ascii_letters

from cot.grading import Exercise
from cot.methods import tree


def keep_best(states, values, breadth):
    """One step of a beam search: return the `breadth` states of highest value, best first.

    values[i] is the value of states[i]. A tie goes to the state that stands earlier. If there are
    too few states, return them all.

    >>> keep_best(["4 20", "6 9", "2 12"], [0.8, 0.1, 0.9], 2)
    ['2 12', '4 20']
    """


exercise = Exercise(keep_best, tree.keep_best)


def make_case(rng, values, breadth):
    states = rng.sample(ascii_letters, len(values))
    return [states, values, breadth]


@exercise.check(points=3)
def check_order(student, rng):
    """The best states, best first."""
    cases = [[[], [], 5], [["a", "b"], [1, 2], 0], [["a", "b", "a"], [3, 2, 1], 3]]
    cases += [make_case(rng, values, 2) for values in ([0.5, 0.5001, 0.4999], [-1e9, 0, -2e9])]
    cases += [make_case(rng, values, 3) for values in ([1, -inf], [-inf, 0, inf])]
    for size, breadth in product((2, 3, 6, 9), (1, 2, 5, 10)):
        values = rng.sample(range(-5, 20), size)
        cases.append(make_case(rng, values, breadth))
    exercise.compare(student, cases)


@exercise.check(points=2)
def check_ties(student, rng):
    """A tie goes to the earlier state."""
    cases = [[["a", "b", "a"], [0, 1, 1], 2]]
    for size in (3, 4, 8, 40):  # numpy's default sort is stable only for short lists
        for _ in range(6):
            values = rng.choices([0.5, 1.0], k=size)
            cases.append(make_case(rng, values, breadth=size - 1))
    exercise.compare(student, cases)


@exercise.misconception
def keep_lowest_values(states, values, breadth):
    """This keeps the lowest values; a higher value is more promising."""
    return tree.keep_best(states, [-value for value in values], breadth)


@exercise.misconception
def break_ties_by_state(states, values, breadth):
    """This sorts (value, state) pairs, so the states' names break a tie; sort by the value
    alone.
    """
    pairs = sorted(zip(values, states, strict=True), reverse=True)
    return [state for _, state in pairs[:breadth]]


@exercise.misconception
def reverse_ties(states, values, breadth):
    """This sorts upwards and then reverses, which gives a tie to the later state."""
    return tree.keep_best(states[::-1], values[::-1], breadth)
