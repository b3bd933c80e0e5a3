"""Mutation testing: the checks reject every non-equivalent mutant of a correct solution."""

import ast
import inspect

import pytest
from grading import SOLUTIONS
from mutmut.mutation.file_mutation import create_mutations, deep_replace

from cot.grading.exercise import load_exercises, make_local_runner
from cot.grading.grader import run_checks
from cot.grading.sandbox.loader import CpuTimeout, limit_cpu_time

EQUIVALENT_MUTANTS = (SOLUTIONS / "equivalent_mutants.txt").read_text().splitlines()


def generate_mutants(function):
    """Yield (the mutated line, the mutated function) pairs."""
    source = ast.unparse(ast.parse(inspect.getsource(function)))  # one statement on each line
    module, mutations, *_ = create_mutations("solution.py", source)
    for mutation in mutations:
        code = deep_replace(module, mutation.original_node, mutation.mutated_node).code
        changed = [line.strip() for line in code.splitlines() if line not in source.splitlines()]
        exec("from __future__ import annotations\n" + code, namespace := dict(function.__globals__))
        yield " ".join(changed), namespace[function.__name__]


def is_accepted(exercise, function, seconds=2):
    try:
        with limit_cpu_time(seconds):  # a mutant may loop forever
            results = run_checks(exercise, make_local_runner(function), seed=0)
            return not any(result.feedback for result in results)
    except CpuTimeout:
        return False


@pytest.mark.parametrize("exercise", load_exercises(), ids=lambda exercise: exercise.name)
def test_checks_reject_all_non_equivalent_mutants(exercise):
    functions = [exercise.solution]
    for file in ("plain.py", "loops.py"):
        path = SOLUTIONS / file
        exec(compile(path.read_bytes(), path, "exec"), namespace := {})
        functions.append(namespace[exercise.name])
    assert all(is_accepted(exercise, function, seconds=60) for function in functions)
    mutants = [mutant for function in functions for mutant in generate_mutants(function)]
    survivors = {line for line, mutant in mutants if is_accepted(exercise, mutant)}
    assert len(mutants) > 10 and sorted(survivors - set(EQUIVALENT_MUTANTS)) == []
