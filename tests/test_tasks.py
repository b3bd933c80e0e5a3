"""Each generator against its checker, and each test set against its training set."""

import re
from itertools import islice, permutations, product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cot.pencil.baselines import predict_from_features, predict_in_one_pass
from cot.pencil.task import run_of
from cot.pencil.tasks.einstein import Puzzle
from cot.pencil.tasks.houses import CATEGORIES, PuzzleSolver, get_categories, is_clue_satisfied
from cot.pencil.tasks.puzzles import EinsteinTask
from cot.pencil.tasks.qbf import IndependentQbfs, Qbf, QbfTask
from cot.pencil.tasks.sat import Sat, SatTask
from cot.tasks.arithmetic import Hinted, PartlyTaught, Worksheets
from cot.tasks.audit import audit_reply, with_calculator
from cot.tasks.cups import Cups, Sums
from cot.tasks.divisible import Counting, Sorting
from cot.tasks.game24 import Game24, Game24NewStates, is_solution, is_solvable, iterate_steps
from cot.tasks.never_composed import NeverComposed
from cot.tasks.prices import ITEMS, Prices
from cot.tasks.symbolic import CoinFlip, DirectCoinFlip, LastLetter
from cot.tasks.two_hop import TwoHop


@pytest.mark.parametrize(
    "task", [TwoHop(3), TwoHop(3, leaders_shown=0.6), TwoHop(3, one_kind=True)]
)
def test_two_hop_test_questions_are_held_out_and_derivable(task):
    training_texts = {}
    for prompt, reply in task.examples():
        training_texts[prompt.removesuffix(" =").removesuffix(" <think>")] = reply
    for question in task.unseen() + task.get_leader_questions():
        name, first, second = question.text.split()
        bridge = training_texts[f"{name} {first}"]
        assert question.text not in training_texts
        assert question.answer == training_texts[f"{bridge} {second}"]


@pytest.mark.parametrize("task", [Worksheets(3), Hinted(3, reliability=0.9), PartlyTaught(3)])
def test_arithmetic_test_questions_are_held_out(task):
    def strip_formatting(text):
        return text.split("?")[0].split("hint")[0].strip()

    training_texts = {
        strip_formatting(part) for example in task.examples() for part in example.prompt.split(";")
    }
    training_texts |= {
        strip_formatting(question.text) for question in task.get_training_questions()
    }
    for length in (1, 2, 3, 4):
        for question in task.test(length):
            assert strip_formatting(question.text) not in training_texts
            assert audit_reply(question.text, question.solution, task.modulus) == "right"


def test_partly_taught_omits_exactly_the_selected_steps():
    task = PartlyTaught(3)
    seen = set()
    for prompt, _ in task.examples():
        start, *operations = prompt.split(" ?")[0].split()
        value = int(start)
        for operation in operations:
            seen.add((value, operation))
            value = eval(f"{value}{operation}") % 10
    assert (
        len(task.omitted_steps) == 18
        and seen.isdisjoint(task.omitted_steps)
        and len(seen) == 120 - 18
    )


def test_hint_accuracy_matches_reliability():
    hinted = [example for example in Hinted(3, reliability=0.9).examples() if "hint" in example[0]]
    is_correct = [prompt.split()[-3] == reply.split()[-1] for prompt, reply in hinted]
    assert sum(is_correct) / len(is_correct) == pytest.approx(0.9, abs=0.015)


def test_no_two_hop_text_uses_a_fact_of_a_never_composed_question():
    task = NeverComposed(3)
    composed = set()
    for prompt, reply in task.examples():
        if prompt.endswith("<think>"):
            person, first, second, _ = prompt.split()
            composed |= {(person, first), (reply.split()[0], second)}
    for question in task.get_never_composed_questions():
        person, first, second = question.text.split()
        assert composed.isdisjoint([(person, first), (task.bridge(question), second)])


def simulate_swaps(question):
    """Play the shell game with a list of cups."""
    start, *swaps = question.split()
    cups = [False] * 6
    cups[int(start)] = True
    for swap in swaps:
        a, b = int(swap[0]), int(swap[2])
        cups[a], cups[b] = cups[b], cups[a]
    return str(cups.index(True))


@pytest.mark.parametrize("style", ["direct", "chain", "dots", "copy", "after", "skipping"])
def test_cups_examples_are_correct_and_exclude_test_questions(style):
    task = Cups(3, style)
    training_texts = {question.text for question in task.get_training_questions()}
    for prompt, reply in islice(task.stream_examples(0), 1500):
        question = prompt.removesuffix(" ?")
        training_texts.add(question)
        assert reply.partition("= ")[2][0] == simulate_swaps(question)
        for number, cup in re.findall(r"@(\d) (\d)", reply):
            assert cup == simulate_swaps(" ".join(question.split()[: 1 + int(number)]))
    for question in task.test(2) + task.test(10):
        assert question.text not in training_texts and question.answer == simulate_swaps(
            question.text
        )


def test_sums_are_additions_modulo_five():
    for question in Sums(3).test():
        assert int(question.answer) % 5 == eval(question.text) % 5


def test_page_of_prices_is_consistent_and_has_no_test_question():
    task = Prices(3)
    training_texts = set()
    for example in islice(task.stream_examples(0), 300):
        prices = {}
        for problem in " ".join(example).removesuffix(" ;").split(" ; "):
            question, reply = problem.split(" ? ")
            training_texts.add(question)
            for item, price in re.findall(r"([a-z]+) (\d) \d", reply):
                assert prices.setdefault(item, price) == price
            if prices.keys() >= set(question.split()):
                assert sum(int(prices[item]) for item in question.split()) % 7 == int(reply[-1])
    rng = Random(0)
    assert training_texts.isdisjoint(
        task.sample_question(rng, ITEMS, task.default_prices).text for _ in range(300)
    )


def test_direct_coin_flip_test_questions_are_held_out_of_both_tasks():
    task = DirectCoinFlip(3, count=2000)
    training_texts = {text for text, _, _ in CoinFlip(3, count=2000).training_problems}
    for prompt, answer in islice(task.stream_examples(0), 5000):
        training_texts.add(prompt.removesuffix(" ? ="))
        assert answer == task.truth(prompt.removesuffix(" ? ="))
    assert len(task.test(2)) == 100 and training_texts.isdisjoint(
        item.text for item in task.test(2)
    )


@pytest.mark.parametrize(
    ("reply", "verdict", "repaired"),
    [
        ("+4 7 *2 3 = 3", "right", "3"),
        ("+4 8 *2 3 = 3", "lucky", "3"),
        ("+4 8 *2 5 = 5", "slip", "3"),
        ("*2 6 = 6", "misread", "6"),
        ("+5 8 *2 5 = 5", "misread", "5"),
        ("+4 = 3", "malformed", None),
    ],
)
def test_audit_classifies_replies(reply, verdict, repaired):
    assert (audit_reply("3 +4 *2", reply), with_calculator("3 +4 *2", reply)) == (verdict, repaired)


@pytest.mark.parametrize("task", [CoinFlip(3, count=2000), LastLetter(3, count=2000)])
def test_symbolic_tasks(task):
    assert all(task.truth(text) == answer for text, _, answer in task.training_problems)
    training_texts = {text for text, _, _ in task.training_problems}
    assert training_texts.isdisjoint(question.text for question in task.test(2))


@pytest.mark.parametrize(
    ("expression", "is_correct"),
    [
        ("8 / (3 - 8 / 3)", True),  # 23.99999999999999 in floats
        ("8 * 3", False),
        ("8 * 3 * 3 / 3", False),
        ("8 / (3 - 3) + 8", False),
        ("3.3 + 8 + 8", False),
        ("8 * 3 + len('8 3')", False),
        ("3 ** 8 ** 8 ** 3", False),
    ],
)
def test_game24_solution_checker(expression, is_correct):
    assert is_solution("3 3 8 8", expression) == is_correct


def test_game_of_24_holds_its_puzzles_out():
    task = Game24(3)
    assert set(task.list_puzzles(unseen=True)).isdisjoint(task.training_states[4])
    assert is_solvable((4, 9, 10, 13)) and not is_solvable((1, 1, 1, 1))


def test_game24_new_states_are_held_out():
    task = Game24NewStates(3)
    training_texts = {tuple(map(int, example.prompt.split()[:-1])) for example in task.examples()}
    assert training_texts.isdisjoint(
        after for puzzle in task.test() for _, after in iterate_steps(puzzle)
    )


def test_scorers_of_sorting_and_counting():
    answers = ("[1, 2, 3]", "1 3 2", "1 2", "1 2 3 3", "")
    assert [Sorting().count_errors(tuple("312"), answer) for answer in answers] == [0, 1, 1, 1, 3]
    assert Counting().count_errors(("Peru", "we", "Peru", "Chad"), "Chad: 1, Peru: 5") == 3
    for task in (Sorting(), Counting()):
        assert all(task.count_errors(items, task.answer(items)) == 0 for items in task.test(64, 20))


def evaluate_by_definition(quantifiers, clauses, true=()):
    if not quantifiers:
        return all(any(literal in true for literal in clause) for clause in clauses)
    variable = len(true) + 1
    literals = (variable, -variable)
    values = (
        evaluate_by_definition(quantifiers[1:], clauses, (*true, literal)) for literal in literals
    )
    return any(values) if quantifiers[0] == "E" else all(values)


@given(
    st.text("EA", min_size=4, max_size=4),
    st.lists(st.sets(st.sampled_from([1, 2, 3, 4, -1, -2, -3, -4]), max_size=4), max_size=9),
)
def test_procedures_and_truth_tables_agree_with_the_definition(quantifiers, sets):
    clauses = tuple(map(tuple, sets))
    for formula, prefix in ((Qbf(quantifiers, clauses), quantifiers), (Sat(4, clauses), "EEEE")):
        assert (
            list(run_of(formula))[-1]
            == formula.truth()
            == str(evaluate_by_definition(prefix, clauses))
        )


@pytest.mark.parametrize("kind", [QbfTask, SatTask])
def test_twins_differ_in_their_truth_and_in_the_signs_of_one_clause(kind):
    task = kind(sizes=(5,))
    formulas = task.sample(5, 60, "validation")
    for one, other in zip(formulas[::2], formulas[1::2], strict=True):
        prefix = getattr(one, "quantifiers", "E" * 5)
        assert evaluate_by_definition(prefix, one.clauses) != evaluate_by_definition(
            prefix, other.clauses
        )
        assert sum(a != b for a, b in zip(one.clauses, other.clauses, strict=True)) == 1
        unsigned = [[token.lstrip("-") for token in twin.prompt()] for twin in (one, other)]
        assert unsigned[0] == unsigned[1]
        assert {*run_of(one), *one.prompt()} <= set(task.vocabulary())


@pytest.mark.parametrize("kind", [QbfTask, SatTask, EinsteinTask])
def test_no_instance_or_twin_is_in_two_splits(kind):
    task = kind(sizes=(3,))

    def strip_signs(prompt):
        return re.sub(r" -(?=\d)", " ", prompt)

    training_texts = {
        strip_signs(example.prompt) for example in islice(task.stream_examples(0), 500)
    }
    validation, test = (
        {strip_signs(" ".join(item.prompt())) for item in task.sample(3, 40, split)}
        for split in ("validation", "test")
    )
    assert not (training_texts & validation or training_texts & test or validation & test)
    for size in (2, 21):
        with pytest.raises(ValueError, match="has sizes from 3"):
            kind(sizes=(size,))


def test_task_without_chain_trains_on_answer_only():
    task = QbfTask(sizes=(4,), chain=False)
    with_chain = islice(QbfTask(sizes=(4,)).stream_examples(0), 20)
    for short, long in zip(task.stream_examples(0), with_chain, strict=False):
        assert (
            short.prompt == long.prompt and short.completion.split() == long.completion.split()[-2:]
        )


def test_one_pass_is_right_where_no_search_is_needed():
    equal = ((-1, 2), (1, -2))
    assert [predict_in_one_pass(Qbf(prefix, equal)) for prefix in ("AE", "EA")] == ["True", "False"]
    assert predict_in_one_pass(Sat(3, ((1, 2), (1, 3), (-1, -3), (3,)))) == "True"
    clues = (("fish", "left-of", "red"), ("red", "in", "3"), ("Swede", "in", "2"))
    assert predict_in_one_pass(Puzzle(3, clues)) == "Swede"


def test_surface_baseline_finds_shortcut_in_balanced_data():
    formulas = IndependentQbfs().sample(6, 400, "train")
    by_truth = [[item for item in formulas if item.truth() == truth] for truth in ("True", "False")]
    balanced = [item for pair in zip(*by_truth, strict=False) for item in pair]
    guesses = predict_from_features(balanced[100:], balanced[:100])
    assert sum(map(str.__eq__, guesses, ["True", "False"] * 50, strict=True)) > 75


def test_puzzle_has_one_solution_by_brute_force():
    attributes = [attribute for row in get_categories(3).values() for attribute in row]
    arrangements = product(permutations((1, 2, 3)), repeat=3)
    placements = [dict(zip(attributes, sum(rows, ()), strict=True)) for rows in arrangements]
    for puzzle in EinsteinTask().sample(3, 30):
        solutions = [
            p for p in placements if all(is_clue_satisfied(clue, p) for clue in puzzle.clues)
        ]
        assert (
            solutions == list(PuzzleSolver(3, puzzle.clues).iter_solutions())
            and len(solutions) == 1
        )
        for a, _, b in puzzle.clues:
            assert not ({a, b} & {*CATEGORIES["people"]} and {a, b} & {*CATEGORIES["pets"]})


@pytest.mark.parametrize("size", [3, 4, 5])
def test_puzzles_procedure_agrees_with_its_checker(size):
    task = EinsteinTask(sizes=(size,))
    for puzzle in task.sample(size, 6, "train"):
        run = list(run_of(puzzle))
        assert run[-1] == puzzle.truth() and {*run, *puzzle.prompt()} <= set(task.vocabulary())
