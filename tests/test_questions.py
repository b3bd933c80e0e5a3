"""What each task offers to be asked: how many questions, in which words, and what it refuses."""

from random import Random

import pytest

from cot.core import Question
from cot.errors import InputError
from cot.tasks.arithmetic import Arithmetic, PartlyTaught, Problem
from cot.tasks.audit import audit_reply, with_calculator
from cot.tasks.cups import Cups, Sums
from cot.tasks.divisible import Counting, Sorting
from cot.tasks.game24 import (
    Game24,
    apply_operators,
    format_step_table,
    is_solution,
    is_solvable,
    list_solvable_steps,
)
from cot.tasks.names import PEOPLE
from cot.tasks.never_composed import NeverComposed
from cot.tasks.prices import STABLE, Prices, bare
from cot.tasks.symbolic import CoinFlip, DirectCoinFlip, LastLetter
from cot.tasks.two_hop import TwoHop

# Each draws questions for a seed, and comes with the number that it must draw.
QUESTION_SOURCES = {
    "arithmetic": (lambda seed: Arithmetic(seed).test(), 300),
    "arithmetic, short": (lambda seed: Arithmetic(seed).test(2, 50), 50),
    "arithmetic, practice": (lambda seed: Arithmetic(seed).get_training_questions(), 1000),
    "arithmetic, shots": (lambda seed: Arithmetic(seed).sample_shots("terse"), 3),
    "cups": (lambda seed: Cups(seed).test(), 300),
    "cups, practice": (lambda seed: Cups(seed).get_training_questions(), 2000),
    "prices": (lambda seed: Prices(seed).test(), 100),
    "coin": (lambda seed: CoinFlip(seed, count=50).test(3), 100),
    "coin, direct": (lambda seed: DirectCoinFlip(seed, count=50).test(3), 100),
    "sorting": (lambda seed: Sorting(seed).test(16, 5), 5),
    "24": (lambda seed: Game24(seed).test(), 100),
    "two-hop": (lambda seed: TwoHop(seed).unseen(), 960),
    "two-hop, facts": (lambda seed: TwoHop(seed).singles(), 900),
    "two-hop, leaders": (lambda seed: TwoHop(seed).get_leader_questions(), 400),
}


@pytest.mark.parametrize("name", QUESTION_SOURCES)
def test_seed_determines_questions(name):
    get_questions, count = QUESTION_SOURCES[name]
    assert (
        get_questions(1) == get_questions(1) != get_questions(2) and len(get_questions(1)) == count
    )


@pytest.mark.parametrize(
    ("task", "get_questions"),
    [
        (Arithmetic(), lambda task: task.test(1) + task.test(3) + task.get_training_questions()),
        (PartlyTaught(), lambda task: task.test(2) + task.test(4)),
        (Cups(), lambda task: task.test(1) + task.test() + task.get_training_questions()),
        (Sums(), lambda task: task.test(3)),
        (Prices(), Prices.test),
        (CoinFlip(count=100), lambda task: task.test(5) + task.get_training_questions()),
        (LastLetter(count=100), lambda task: task.test(5) + task.get_training_questions()),
        (TwoHop(), lambda task: task.singles() + task.unseen()),
        (NeverComposed(), NeverComposed.get_never_composed_questions),
    ],
)
def test_question_answers_match_truth(task, get_questions):
    assert all(question.answer == task.truth(question.text) for question in get_questions(task))


def get_lengths(questions):
    return {len(question[0].split()) - 1 for question in questions}


def test_questions_have_requested_lengths():
    task = Arithmetic()
    assert [get_lengths(task.test(steps)) for steps in (1, 2, 3)] == [{1}, {2}, {3}]
    assert get_lengths(task.test()) == {4} and get_lengths(task.get_training_questions()) == {
        1,
        2,
        3,
        4,
    }
    shots = [
        shot for get_questions in range(20) for shot in task.sample_shots("terse", get_questions)
    ]
    assert get_lengths(shots) == {2, 3, 4} and shots[:3] == task.sample_shots("terse")
    assert all(audit_reply(*shot) == "right" for shot in shots)
    assert get_lengths(Cups().get_training_questions()) == set(range(1, 11)) and get_lengths(
        Cups().test(1)
    ) == {1}
    assert get_lengths(LastLetter(count=200).get_training_questions()) == {2, 3}
    assert get_lengths(LastLetter(count=200).test(20)) == {20}
    assert {len(items) for items in Counting().test(32, 5)} == {32}
    assert {item for question in Prices().test() for item in question.text.split()} == set(STABLE)


def test_short_held_out_problems_are_enumerated_once():
    questions = Arithmetic().test(2, count=10_000)
    assert len(set(questions)) == len(questions) == pytest.approx(11 * 12 * 12 / 4, rel=0.1)


def test_max_length_test_questions_are_held_out():
    task = LastLetter(longest=1, count=20)
    training_texts = {text for text, _, _ in task.training_problems}
    assert len(training_texts) + len(task.test(1)) == 40


@pytest.mark.parametrize("task", [Sorting(3), Counting(3)])
def test_divisible_test_inputs_are_held_out(task):
    rng = Random(0)
    training_texts = {task.sample_input(2, rng, unseen=False) for _ in range(300)}
    assert training_texts.isdisjoint(task.test(2, 50))


def test_game24_test_puzzles_are_solvable_and_held_out():
    task = Game24(3)
    assert all(map(is_solvable, task.test())) and set(task.test()).isdisjoint(
        task.training_states[4]
    )


@pytest.mark.parametrize(
    ("task", "question", "expected_message"),
    [
        (Arithmetic(), "11 +2", "from 0 to 10, then one to four of [+]2 [+]3 "),
        (Arithmetic(), "3 +9", "one to four"),
        (Arithmetic(), "3", "one to four"),
        (Arithmetic(), "3 +2 +2 +2 +2 +2", "one to four"),
        (Cups(), "", "cup from 1 to 5, then 1 to 10 of 1-2 1-3 "),
        (Cups(), "6 1-2", "cup from"),
        (Cups(), "1 2-1", "cup from"),
        (Cups(), "1" + " 1-2" * 11, "cup from"),
        (Prices(), "fig oat", "three of these items: apple bean "),
        (Prices(), "fig oat tea", "three of these"),
        (
            CoinFlip(),
            "coin Ada",
            "^expected a question such as: coin Ada flips Ben passes, with a verb each$",
        ),
        (CoinFlip(), "coin Ada flips Ada flips", "^each name must occur only once$"),
        (LastLetter(), "Ada Ben", "^expected a question such as: letters Ada Ben$"),
        (TwoHop(), "Ada", "^expected a name and one or two relations"),
        (TwoHop(), "Ada mascot", "Ada has: birthplace, home, school, workplace$"),
        (TwoHop(), "dog home", "dog has: no relations$"),
    ],
)
def test_truth_rejects_invalid_question(task, question, expected_message):
    with pytest.raises(InputError, match=expected_message):
        task.truth(question)


def test_cups_accepts_every_move():
    assert Cups().truth("1 " + " ".join(Cups.moves)) == "5"


@pytest.mark.parametrize(
    ("make", "expected_message"),
    [
        (lambda: Cups(style="silent"), "styles are direct, chain, "),
        (lambda: Cups().test(11), "1 to 10 moves"),
        (lambda: Cups().test(0), "1 to 10 moves"),
        (lambda: TwoHop(shown=1.1), "must be from 0 to 1: .*shown=1.1"),
        (lambda: TwoHop(leaders_shown=1.1), "from 0 to 1"),
        (lambda: TwoHop(shown=-0.1), "from 0 to 1"),
        (lambda: Problem.parse_text("3 +4").format_reply("sung"), "unknown style 'sung'"),
    ],
)
def test_invalid_task_setting_is_rejected(make, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make()


def test_two_hop_accepts_shown_zero_and_one():
    assert TwoHop(shown=1, leaders_shown=1).unseen() == []
    assert len(TwoHop(shown=0).unseen()) == 1600


def test_wrong_bridge_is_another_city_with_implied_answer():
    task = TwoHop()
    question = Question("Ada birthplace mascot", "dog")
    rng = Random(0)
    planted = {task.sample_wrong_bridge(question, rng) for _ in range(1000)}
    assert len(planted) == 99 and planted.isdisjoint(["Hamburg", *PEOPLE])
    assert task.with_bridge(question, "Oslo") == (question.text, task.truth("Oslo mascot"), "")


@pytest.mark.parametrize(
    ("task", "question", "expected"),
    [
        (
            PartlyTaught(),
            Question("3 +4 *2", "4"),
            (
                "Work modulo 10. Start with 3, then add 4, then multiply by 2. What is the result?",
                4,
                "We add 4 and get 7. We multiply by 2 and get 4. The answer is 4.",
            ),
        ),
        (
            CoinFlip(),
            Question("coin Ada flips Ben passes", "tails", "Ada tails Ben tails = tails"),
            (
                "A coin is heads up. Ada flips it. Ben leaves it. Is it heads up now?",
                "no",
                "After Ada it shows tails. After Ben it shows tails. The answer is no.",
            ),
        ),
        (
            CoinFlip(),
            Question("coin Ada passes", "heads", "Ada heads = heads"),
            (
                "A coin is heads up. Ada leaves it. Is it heads up now?",
                "yes",
                "After Ada it shows heads. The answer is yes.",
            ),
        ),
        (
            LastLetter(),
            Question("letters Ada Clara", "a a"),
            (
                "Join the last letters of Ada, Clara into one word.",
                "aa",
                "Ada ends in a. Clara ends in a. The answer is aa.",
            ),
        ),
    ],
)
def test_to_english_formats_question_and_solution(task, question, expected):
    assert task.to_english(question) == expected


def test_worked_solution_ends_with_its_answer():
    question = LastLetter(count=50).get_training_questions()[0]
    steps = [f"{name} {name[-1]}" for name in question.text.split()[1:]]
    assert question.solution == f"{' '.join(steps)} = {question.answer}"


def test_bare_price_example_keeps_question():
    assert bare("fig oat", {"fig": 3, "oat": 5}) == ("fig oat", "= 1")


def test_sorting_english_prompt_and_token_limits():
    task = Sorting(english=True)
    lines = [task.instructions["merge"], "1 3", "2", "Reply with the result alone, on one line."]
    assert task.make_merge_prompt(["1 3", "2"]).text == "\n".join(lines)
    token_limits = [Sorting().get_decoding(("1",) * length).max_tokens for length in (7, 8, 64)]
    assert token_limits == [9, 18, 81] and task.get_decoding(("1",) * 8).max_tokens == 64


def test_game24_step_enumeration():
    assert apply_operators(100, 1) == [None, 99, 100, 100] and apply_operators(0, 0) == [
        0,
        0,
        0,
        None,
    ]
    assert apply_operators(0, 5) == [5, None, 0, 0] and apply_operators(202, 2) == [None] * 4
    assert format_step_table((1, 2, 2)) == "2 1 : 3 1 2 2 2 1 : 3 1 2 2 2 2 : 4 0 4 1"
    assert list_solvable_steps((4, 4, 10)) == ["10 - 4 = 6"]
    assert not is_solution("1 2 3 3", "2 ^ 3 * 3 * 1")


def test_audit_works_in_another_modulus():
    assert audit_reply("3 +4 *2", "+4 7 *2 4 = 4", 10) == "right"
    assert with_calculator("3 +4 *2", "+4 7 *2 5 = 5", 10) == "4"
    assert audit_reply("3 +4 +2 +2", "+4 7 +2 9 +2 0 = 0") == "right"
    assert with_calculator("3 +4 +2 +2", "+4 7 +2 9 +2 1 = 1") == "0"
