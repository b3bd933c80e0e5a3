"""The live demo: `cot ask`, and `cot train --set`."""

import shlex

import pytest

from cot.places import CHECKPOINTS, recipe_named
from cot.storage.files import hash_files
from cot.tasks.registry import TASK_REGISTRY

TWO_HOP = recipe_named("two-hop").task


def test_ask_prints_truth_and_each_method(cot):
    question = TWO_HOP.unseen()[0]
    implied = TWO_HOP.follow("Oslo", question.text.split()[2])
    status, output = cot("ask", question.text.lower(), "--prefill", "oslo")
    lines = {line[:17].strip(): line[17:].split() for line in output.splitlines()}
    assert status == 0 and "never shown" in output and "direct" in lines
    assert lines["truth"][0] == lines["scratchpad"][0] == question.answer
    assert lines["prefill"][:2] == [implied, "wrong"]


def test_ask_detects_question_within_multi_shot_training_example(cot):
    pages = [example.prompt.split(" ; ") for example in recipe_named("worksheets").task.examples()]
    assert "(shown in training)" in cot("ask", next(page for page in pages if page[1:])[-1])[1]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (["3", "+4", "-2", "*5", "--method", "few-shot"], "few-shot 3 right +4 7 -2 5 *5 3 = 3"),
        (["3 +4 *2", "--method", "cot-decoding"], "cot-decoding 3 right"),
        (["3+4x2"], "truth 3 (left to right, modulo 11)"),
        (["3 +4 *2 -5", "--method", "plain", "--recipe", "rewarded"], "plain 9 right"),
        (["coin Ada flips Ben passes"], "scratchpad tails right"),
        (["letters Ada Ben"], "scratchpad a n right"),
        (["cups 3 1-3 2-5 1-4"], "plain 4 right @1 1 @2 1 = 4"),
        (["3 1-3 2-5 1-4", "--recipe", "cups-direct", "--method", "direct"], "direct 4 right"),
        (["cups 3 1-3 2-5 1-4", "--prefill", "@1 2"], "prefill 5 wrong @1 2 @2 5 = 5"),
        (["Sums 3 + 1 +4 +2"], "plain 5 right"),
        (["prices fig=3 oat=5 Yam=2"], "worked example 3 right"),
        (
            ["fig oat yam"],
            "scratchpad {} right".format(recipe_named("prices").task.truth("fig oat yam")),
        ),
        (["4 9 10 13"], "= 24"),
        (["1 1 1 1"], "none found"),
        (["sort 3 1 4 1 5 9 2 6"], "truth: 1 1 2 3 4 5 6 9"),
        (["count we saw Peru and Chad then Peru"], "truth: Chad 1 Cuba 0"),
        (["3", "-", "2"], "truth 1"),
        (["3 +4 *2", "--prefill", "-2 1"], "<think> -2 1"),
        (["fig oat yam", "--method=few-shot"], "few-shot"),
        (["coin Ada flips", "--recipe=coin-flip-direct", "--vote=3"], "vote of 3 tails right"),
        (
            ["cups 3 1-3 2-5 1-4 4-5", "--recipe=cups-skipping", "--method=budget-forcing"],
            "budget-forcing 5 right @1 1 @2 1 @3 4 = 5",
        ),
        (
            [
                "3 1-3 2-5 1-4 4-5",
                "--recipe=cups-skipping",
                "--method=budget-forcing",
                "--budget=2",
            ],
            "budget-forcing 5 right @2 1 = 5",
        ),
    ],
)
def test_ask_supports_every_task_and_method(cot, question, expected):
    status, output = cot("ask", *question)
    assert status == 0 and expected in " ".join(output.split())


def parse_rows(output):
    return [(line[:17].strip(), line[17:].split()) for line in output.splitlines()[2:]]


def test_vote_is_added_for_each_method_and_prefill(cot):
    output = cot("ask", "Ada birthplace mascot", "--prefill=Oslo", "--prefill=Lima", "--vote=9")[1]
    labels = ["direct", "scratchpad", "prefill", "prefill"]
    assert [label for label, _ in parse_rows(output)] == [
        x for label in labels for x in (label, "vote of 9")
    ]
    implied = [TWO_HOP.follow(city, "mascot") for city in ("Hamburg", "Oslo", "Lima")]
    assert [words[0] for _, words in parse_rows(output)[3::2]] == implied


def test_vote_uses_temperature_and_seed(cot):
    def count_votes(*options):
        output = cot("ask", "Ada birthplace mascot", "--method=direct", "--vote=20", *options)[1]
        (_, greedy), (_, vote) = parse_rows(output)
        return greedy[0], vote[2:]

    answer, greedy_votes = count_votes("--temperature=0")
    assert greedy_votes == [answer, "x20"] != count_votes()[1] != count_votes("--seed=1")[1]


@pytest.mark.parametrize("name", TASK_REGISTRY)
def test_list_shows_runnable_example_for_each_task(cot, name):
    example = TASK_REGISTRY[name].example_question
    assert f"cot ask {example}\n" in cot("ask", "--list")[1]
    assert cot("ask", *shlex.split(example))[0] == 0


def test_list_shows_recipe_vocabulary(cot):
    assert set(TWO_HOP.vocabulary()) <= set(cot("ask", "--list", "--recipe=two-hop")[1].split())


def test_train_variant_prints_chart_and_ask_loads_its_weights(cot):
    before = hash_files(CHECKPOINTS.iterdir())
    status, output = cot("train", "two-hop", "--set", "shown=0.1", "--set", "Steps=26")
    chart = [line for line in output.splitlines() if line.count("|") == 4 and line.endswith("%")]
    assert status == 0 and [int(line.split()[0]) for line in chart] == list(range(2, 27, 2))
    assert output.split("step", 1)[1].split()[:2] == ["scratchpad", "direct"] and "/1440" in output
    (command,) = (line for line in output.splitlines() if line.startswith("cot ask"))
    status, output = cot(*shlex.split(command)[1:])
    assert status == 0 and "retrained in" not in output  # it found the weights
    assert "wrong" in dict(parse_rows(output))["scratchpad"]  # and not the lecture's
    assert hash_files(CHECKPOINTS.iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["Adda home mascot"], "nearest known: Ada"),
        (["Ada mascot home"], "Ada has no mascot"),
        (["Ada"], "one or two relations"),
        (["Ada home mascot", "--prefill", "Osloo"], "nearest known: Oslo"),
        (["Ada home mascot", "--device", "abacus"], "not available"),
        (["3 +4 +4 +4 +4 +4"], "one to four"),
        (["3 +9"], "one to four of +2"),
        (["coin Ada"], "such as: coin"),
        (["1 2 3"], "four integers"),
        ([], "give a question"),
        (["Ada home", "--list"], "takes no question"),
        (["Ada home mascot", "--temperature=2"], "add --vote N"),
        (["Ada home mascot", "--seed=0"], "add --vote N"),
        (["Ada home mascot", "--vote=3", "--temperature=-1"], "--temperature must be from 0"),
        (["Ada home mascot", "--prefill="], "needs a thought"),
        (["Ada home mascot", "--recipe=cups-chain"], "was not trained on two-hop"),
        (["4 9 10 13", "--temperature=1"], "this search takes no --temperature"),
        (["4 9 10 13", "--seed=1"], "this search takes no --seed"),
        (["Ada home", "--vote=2.5"], "expected an integer"),
        (["4 9 10 13", "--vote=3"], "'self-consistency' is not a method for game-of-24"),
        (["4 9 10 13", "--prefill=4"], "'prefill' is not a method for game-of-24"),
        (["Ada home mascot", "--method=prefill"], "needs a thought"),
        (["Ada home mascot", "--budget=2"], "only for --method budget-forcing"),
        (["Ada home", "--vote=100000000"], "<= 10000"),
        (["prices fig=9 oat yam"], "from 0 to 6, not '9'"),
        (["cups 3 1-3", "--recipe=cups-direct", "--set=layers=3"], "cot train cups-direct --set"),
    ],
)
def test_ask_rejects_invalid_or_unused_options(cot, arguments, expected_message):
    status, output = cot("ask", *arguments)
    assert status == 2 and expected_message in output and "truth" not in output


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--set shown=0.1", "takes one RECIPE"),
        ("--list --slow", "--list trains nothing"),
        ("two-hop --set shown=0.1 --commit", "neither --commit"),
        ("two-hop --set shown", "as in shown=0.1"),
        ("two-hop --set shown=0.1 --set shown=0.2", "each setting once"),
        ("two-hop --set name=../x", "each setting once"),
        ("two-hop --set shwon=0.1", "nearest known: shown"),
        ("two-hop --set steps=many", "steps must be an integer"),
    ],
)
def test_train_rejects_invalid_setting(cot, arguments, expected_message):
    status, output = cot("train", *arguments.split())
    assert status == 2 and expected_message in output
