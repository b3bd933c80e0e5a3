"""The labs: a correct solution reproduces the claim, and a wrong or leaking one loses points."""

import sys
from pathlib import Path

import pytest
from grading import (
    SOLUTIONS,
)

from cot.grading.exercise import load_exercises, load_public_exercises, make_local_runner
from cot.grading.grader import run_checks

LABS = {exercise.name: exercise for exercise in load_public_exercises() if exercise.lab}
LAB_SOLUTIONS = (SOLUTIONS / "labs.py").read_text()


def test_labs_are_included_only_by_name(cot, tmp_path):
    assert [exercise.points for exercise in load_exercises()] == [5] * 9
    cot("handout", tmp_path / "default")
    cot("handout", tmp_path / "labs", "--exercise", *LABS)
    for name in LABS:
        assert f"def {name}(" in (tmp_path / "labs/solution.py").read_text()
        assert f"def {name}(" not in (tmp_path / "default/solution.py").read_text()


def test_correct_labs_get_full_score_and_plots(grade):
    rows = grade({"a.py": LAB_SOLUTIONS}, "--exercise", *LABS, "--seed", 7)
    assert [rows["a"][name] for name in LABS] == ["5"] * 4
    assert grade.read_feedback("a").count("data:image/svg+xml") == 4


def test_check_is_reproducible_and_saves_plot(pytester):
    attention_only, _, _ = LAB_SOLUTIONS.partition("def make_scratchpad_example")
    pytester.makepyfile(solution=attention_only, another_week=LAB_SOLUTIONS)
    runs = [pytester.run(sys.executable, "-m", "cot", "check", "solution.py") for _ in range(2)]
    first, second = ([line for line in run.outlines if "passed in" not in line] for run in runs)
    assert first == second and "solution.py: 5 of 5 points in all" in first
    assert Path("cot-attention.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "original", "replacement", "max_points", "expected_feedback"),
    [
        ("attention", " / np.sqrt(q.shape[1])", "", 3, "does not divide"),
        ("attention", "scores[np.triu_indices(len(q), 1)] = -np.inf", "", 2, "later tokens"),
        ("attention", " - scores.max(axis=1, keepdims=True)", "", 4, "nan"),
        ("attention", "= -np.inf", "= -1e9", 4, "expected"),
        (
            "teach_scratchpad",
            "in allowed]",
            "in list_questions(facts)]",
            0,
            "teaches a test question",
        ),
        (
            "teach_scratchpad",
            "scratchpads + direct",
            "[(q.replace('home', 'home ='), 'swan') for q in list_questions(facts)]",
            0,
            "teaches a test",
        ),
        ("teach_scratchpad", "scratchpads + direct", "direct", 3, "with a scratchpad"),
        (
            "teach_scratchpad",
            "scratchpads + direct",
            "scratchpads",
            4,
            "allowed questions directly",
        ),
        ("teach_scratchpad", '" <think>"', '" hmm"', 0, "the model's vocabulary"),
        ("cross_the_bridge", "cities[:n]", "cities[:1] * n", 1, "for the next point"),
        ("cross_the_bridge", "in pairs]", "in pairs] * 2", 0, "1 to 100 examples"),
        ("spend_the_budget", "return model(", "return '= ' + model(", 0, "a cup"),
        ("spend_the_budget", "(2, 4, 6, 8)", "()", 0, "40% accuracy"),
        ("spend_the_budget", "(2, 4, 6, 8)", "(1, 2, 3, 4)", 2, "for the next point"),
        ("spend_the_budget", "(2, 4, 6, 8)", "range(1, 10)", 0, "the remaining budget"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the overflow is the mistake
def test_wrong_solution_loses_points(name, original, replacement, max_points, expected_feedback):
    def list_questions(facts):
        people = [name for name, relation, _ in facts if relation == "home"]
        return [f"{person} home emblem" for person in people]

    assert LAB_SOLUTIONS.count(original) == 1
    exec(
        LAB_SOLUTIONS.replace(original, replacement),
        namespace := {"list_questions": list_questions},
    )
    results = list(run_checks(LABS[name], make_local_runner(namespace[name]), seed=0))
    assert sum(result.earned for result in results) <= max_points
    assert expected_feedback in " ".join(result.feedback for result in results)


@pytest.mark.parametrize(
    "expression", ["None", "'1'", "[]", "[[], []]", "[['a', 2]]", "10**400", "1 / 0"]
)
@pytest.mark.parametrize("name", LABS)
def test_constant_function_scores_zero_without_grader_error(name, expression):
    exec(f"def constant(*a): return {expression}", namespace := {})
    results = run_checks(LABS[name], make_local_runner(namespace["constant"]), seed=0)
    assert sum(result.earned for result in results) == 0
