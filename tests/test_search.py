"""Tree of Thoughts and Graph of Thoughts on scripted models."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import log

import pytest
from scripted import ScriptedModel

from cot.core import Decoding, Prompt, Trace
from cot.errors import InputError
from cot.methods import graph
from cot.methods.calls import Usage, enforce_budget, gather_searches, run_search
from cot.methods.drawing import draw_graph, draw_tree
from cot.methods.play24 import (
    Hand,
    Play24,
    Play24InEnglish,
    compute_solvable_probability,
    generate_single_chains,
    parse_vote,
    score_verdict,
)
from cot.methods.tree import Tree, breadth_first, by_score, depth_first, tree_of_thoughts
from cot.tasks.divisible import Sorting

MAZE_REPLIES = {
    "next s": "a b ?",
    "next a": "c",
    "next b": "c goal",
    "next c": "",
    "rate a": "9",
    "rate b": "5",
    "rate c": "1",
}


class Maze:
    def propose(self, state):
        return Prompt(f"next {state}"), Decoding()

    def children(self, state, replies):
        return [word if word.isalpha() else None for word in replies[0].text.split()]

    def value(self, states):
        calls = [(Prompt(f"rate {state}"), Decoding()) for state in states]
        return by_score(calls, lambda trace: float(trace.text))

    def solved(self, state):
        return state == "goal"

    finished = solved


def test_tree_batches_each_level_and_counts_usage():
    model = ScriptedModel(MAZE_REPLIES.get)
    (tree,) = tree_of_thoughts(model, Maze(), ["s"])
    assert model.prompt_batches == [["next s"], ["rate a", "rate b"], ["next a", "next b"]]
    assert list(tree.path()) == ["goal", "b", "s"]
    assert (tree.malformed, tree.bill.calls, tree.bill.tokens) == (1, 5, 10 + 8)


@pytest.mark.parametrize(
    ("strategy", "expanded", "solution"),
    [
        (partial(breadth_first, breadth=1), "sac", None),
        (depth_first, "sacb", "goal"),
        (partial(depth_first, prune_below=2), "sab", "goal"),
    ],
)
def test_strategy_expansion_order(strategy, expanded, solution):
    model = ScriptedModel(MAZE_REPLIES.get)
    (tree,) = tree_of_thoughts(model, Maze(), ["s"], strategy)
    assert ("".join(tree.expanded), tree.solution) == (expanded, solution)
    assert sum(batch.count("rate c") for batch in model.prompt_batches) == 1


@pytest.mark.parametrize("budget", [{"max_calls": 4}, {"max_tokens": 10}])
def test_budget_applies_to_each_search_separately(budget):
    stopped, other = tree_of_thoughts(ScriptedModel(MAZE_REPLIES.get), Maze(), ["s", "b"], **budget)
    assert (stopped.solution, stopped.bill.exhausted, stopped.bill.calls) == (None, True, 3)
    assert other.solution == "goal"


@pytest.mark.parametrize("voting", [False, True])
def test_english_game_supports_fractions_and_drops_invalid_steps(voting):
    steps = {
        "3 3 8 8": "1. 8 + 8 = 16\n8 / 3 = 8/3\n8 * 3 = 25\n9 - 3 = 6\nHope that helps",
        "8/3 3 8": "3 - 8/3 = 1/3",
        "1/3 8": "8 / 1/3 = 24",
    }

    def get_reply(prompt):
        if prompt.startswith("Which"):
            return "Best: 2" if "2: " in prompt else "Best: 1"
        last = prompt.rpartition("Numbers: ")[2].strip()
        if prompt.startswith("We are"):
            return steps[last]
        return "so: sure" if last in steps else "impossible"

    hands = [Hand.deal("8 3 8 3")]
    strategy = partial(breadth_first, breadth=1)
    (tree,) = tree_of_thoughts(ScriptedModel(get_reply), Play24InEnglish(voting), hands, strategy)
    assert (tree.solution.expression, tree.malformed) == ("8 / (3 - (8 / 3))", 3)


def sort_with_dropped_digit(prompt):
    """Merge correctly, and sort up to four digits correctly. On more, drop one digit."""
    if prompt.startswith("mend"):
        prompt = prompt.partition(" ;")[0]
    operation, *words = prompt.split()
    digits = sorted(word for word in words if word.isdigit())
    return " ".join(digits[1:] if operation != "merge" and len(digits) > 4 else digits)


@pytest.mark.parametrize(
    ("plan", "errors", "calls", "parents"),
    [
        (graph.run_best_of_n, 1, 1, 0),
        (graph.run_tree_refinement, 1, 4, 0),
        (partial(graph.split_and_merge, part=4), 0, 7, 2),
    ],
)
def test_graph_plan_errors_calls_and_parents(plan, errors, calls, parents):
    inputs = [tuple("9182736450918273")]
    (solved_graph,) = graph.graph_of_thoughts(
        ScriptedModel(sort_with_dropped_digit), Sorting(), inputs, plan
    )
    assert solved_graph.score_thought(solved_graph.result) == errors
    assert solved_graph.bill.calls == calls
    assert len(solved_graph.result.parents) == parents


def test_graph_over_budget_returns_best_complete_thought():
    model = ScriptedModel(sort_with_dropped_digit)
    run_plan = partial(graph.graph_of_thoughts, model, Sorting(), [tuple("91827364")], max_calls=2)
    assert run_plan(graph.run_tree_refinement)[0].result.answer == "2 3 4 6 7 8 9"
    assert run_plan(partial(graph.split_and_merge, part=4))[0].result is None


def make_trace(text, logprob=0.0):
    return Trace(Prompt(""), text, [text], [logprob], [], "end")


def repeat_call(turn_count, n=1):
    for _ in range(turn_count):
        yield [(Prompt("two words"), Decoding(n=n))]
    return turn_count


def test_each_turn_and_seed_has_distinct_decoding_seed():
    model = ScriptedModel(str)
    run_search(model, repeat_call(3))
    run_search(model, repeat_call(2), seed=2)
    assert [decoding.seed for decoding in model.decodings] == [0, 1, 2, 2000, 2001]


def test_replies_keep_call_order_across_decodings():
    def send_mixed_calls():
        return (yield [(Prompt(text), Decoding(n=len(text))) for text in ("a", "bb", "c")])

    model = ScriptedModel(str)
    (replies,) = run_search(model, gather_searches([send_mixed_calls()]))
    texts = [[trace.text for trace in traces] for traces in replies]
    assert texts == [["a"], ["bb", "bb"], ["c"]]
    assert model.prompt_batches == [["a", "c"], ["bb"]]


def test_usage_counts_prompt_once_and_allows_exact_budget():
    usage = Usage(max_calls=2)
    assert run_search(ScriptedModel(str), enforce_budget(repeat_call(2, n=3), usage)) == 2
    assert (usage.calls, usage.tokens, len(usage.traces), usage.exhausted) == (2, 16, 6, False)
    assert (
        run_search(ScriptedModel(str), enforce_budget(repeat_call(2), Usage(max_tokens=4))) is None
    )


def test_solved_root_makes_no_calls_and_root_is_never_a_child():
    model = ScriptedModel({"next s": "s ? ?"}.get)
    solved, cyclic = tree_of_thoughts(model, Maze(), ["goal", "s"], seed=3)
    assert (solved.solution, solved.bill.calls) == ("goal", 0)
    assert (cyclic.parents, cyclic.malformed) == ({}, 2)
    assert [decoding.seed for decoding in model.decodings] == [3000]


def test_breadth_defaults_to_five_and_must_be_positive():
    def get_reply(prompt):
        return "1" if prompt.startswith("rate") else {"next s": "a b c d e f"}.get(prompt, "")

    model = ScriptedModel(get_reply)
    (tree,) = tree_of_thoughts(model, Maze(), ["s"])
    assert "".join(tree.expanded) == "sabcde" and model.decodings[0].seed == 0
    with pytest.raises(InputError, match="at least 1, not 0"):
        tree_of_thoughts(model, Maze(), ["s"], partial(breadth_first, breadth=0))


def test_depth_first_keeps_threshold_value_and_stops_at_solution():
    maze = {"next s": "a b", "rate a": "0.01", "rate b": "0.01", "next a": "goal"}
    (tree,) = tree_of_thoughts(ScriptedModel(maze.get), Maze(), ["s"], depth_first)
    assert (tree.expanded, tree.solution) == (["s", "a"], "goal")


def test_draw_tree_shows_best_pruned_children_and_counts_others():
    tree = Tree(Maze(), "s", expanded=["s", "a", "b"], solution="goal")
    tree.parents = dict.fromkeys("abcdef", "s") | {"g": "a", "h": "a", "goal": "b"}
    tree.values = {"a": 0.3, "b": 0.2, "d": 0.5, "e": 0.9, "f": 0.1}
    assert draw_tree(tree, str.upper).splitlines() == [
        "* S",
        "|  + A  [0.30]",
        "|  |  x G",
        "|  |  x H",
        "|  * B  [0.20]",
        "|  |  * GOAL",
        "|  x E  [0.90]",
        "|  x D  [0.50]",
        "|  x 2 more pruned",
    ]


@pytest.mark.parametrize("puzzle", ["1 2 3", "1 2 3 x", "1 2 3 45678"])
def test_deal_rejects_invalid_puzzle(puzzle):
    with pytest.raises(InputError, match="four whole numbers"):
        Hand.deal(puzzle)


def test_apply_step_requires_operands_and_keeps_numbers_sorted():
    hand = Hand.deal("13 4 10 9")
    assert hand.describe() == "4 9 10 13"
    assert hand.apply_step("4 + 4 = 8") is None and hand.apply_step("4 / 0 = 1") is None
    assert hand.apply_step("4 / 10 = 2/5").numbers == (Fraction(2, 5), 9, 13)
    assert hand.apply_step("4 + 10 = 14").expressions == ("9", "13", "(4 + 10)")


def test_play24_prompts_and_parsing():
    game = Play24()
    hand = Hand.deal("1 1 4 10")
    assert game.propose(hand) == (Prompt("1 1 4 10 steps"), game.propose_decoding)
    assert next(game.value([hand])) == [(Prompt("1 1 4 10 value"), game.value_decoding)]
    lines = ["10 + 4 = 14", "10 - 4 = 6", "10 * 4 = 40", "4 / 1 = 4"]
    assert game.split_steps(" 10 4 : 14 6 40 . 4 1 : . . . 4") == lines
    children = game.children(
        hand, [make_trace(" 10 4 : 14 . . ."), make_trace("10 4 : 14 . . ."), make_trace("eh")]
    )
    assert children == [hand.apply_step(lines[0]), None]
    assert game.finished(Hand((7,), ("7",))) and not game.finished(Hand((7, 7), ("7", "7")))
    assert compute_solvable_probability(make_trace(" sure", log(0.8))) == pytest.approx(0.8)
    assert compute_solvable_probability(make_trace(" impossible", log(0.8))) == pytest.approx(0.2)


def test_single_chain_takes_three_steps_or_stops_at_invalid_step():
    best = {"1 2 3 4": "1 * 2 = 2", "2 3 4": "2 * 3 = 6", "4 6": "4 * 6 = 24"}
    model = ScriptedModel(lambda prompt: best.get(prompt.removesuffix(" best"), "9 + 9 = 18"))
    hands = [Hand.deal("1 2 3 4"), Hand.deal("5 5 5 5")]
    (solution, tokens), failure = generate_single_chains(model, hands)
    assert (solution.numbers, tokens, failure) == ((24,), 12 + 15, (None, 10))
    generate_single_chains(model, hands[1:], temperature=0.5, seed=2)
    assert model.decodings[0] == Decoding(max_tokens=5)
    assert model.decodings[-1] == Decoding(temperature=0.5, max_tokens=5, seed=2000)


def test_english_verdicts_and_votes():
    texts = ["Likely, or rather SURE", "unsure", "sure? no, impossible"]
    assert [score_verdict(make_trace(text)) for text in texts] == [20, 0, 0.001]
    assert [parse_vote(make_trace(text)) for text in ("Best: 1. BEST: 3", "none")] == [2, None]
    hands = [Hand.deal("1 2 3 4"), Hand.deal("5 5 5 5")]
    model = ScriptedModel(lambda _: ["Best: 2", "Best: 1", "Best: 2"])
    assert run_search(model, Play24InEnglish(voting=True).value(hands)) == [1, 2]
    assert "\n1: 1 2 3 4\n2: 5 5 5 5\n" in model.prompt_batches[0][0]
    model = ScriptedModel(lambda prompt: "sure" if prompt.endswith("1 2 3 4\n") else "likely")
    assert run_search(model, Play24InEnglish().value(hands)) == [60, 3]


def run_single_graph(get_reply, plan, digits="4321", **options):
    model = ScriptedModel(get_reply)
    (solved_graph,) = graph.graph_of_thoughts(model, Sorting(), [tuple(digits)], plan, **options)
    return solved_graph, model


def test_graph_generates_one_greedy_reply_and_samples_others():
    replies = [" 1 2", " 1 2 3 4", " 1 2", " 1"]
    solved_graph, model = run_single_graph(
        lambda _: replies, partial(graph.run_best_of_n, n=5), seed=2
    )
    greedy = replace(Sorting().get_decoding(tuple("4321")), seed=2000)
    assert model.decodings == [greedy, replace(greedy, n=4, temperature=1.0)]
    assert solved_graph.result.answer == "1 2 3 4" and len(solved_graph.thoughts) == 5
    solved_graph, model = run_single_graph(lambda _: replies, partial(graph.run_best_of_n, n=3))
    assert solved_graph.result.answer == "1 2 3 4" and model.decodings[0].seed == 0
    assert len(run_single_graph(str, partial(graph.run_best_of_n, n=2))[0].thoughts) == 2
    assert len(run_single_graph(str, graph.run_tree_refinement)[0].thoughts) == 10


def test_draw_graph_shows_parents_and_rejected_refinements():
    replies = {
        "solve 4 3 =": "3",
        "mend 4 3 ; 3 =": ["3 4", "3"],
        "solve 2 1 0 =": "0 1 2",
        "merge 3 4 ; 0 1 2 =": "0 1 2 3",
        "mend 4 3 2 1 0 ; 0 1 2 3 =": "0 1",
    }
    solved_graph, _ = run_single_graph(replies.get, partial(graph.split_and_merge, part=3), "43210")
    assert draw_graph(solved_graph).splitlines() == [
        "* aggregate (5 items, 1 errors): 0 1 2 3",
        "|  x refine (5 items, 3 errors): 0 1",
        "|  x refine (5 items, 3 errors): 0 1",
        "|  * refine (2 items, 0 errors): 3 4",
        "|  |  * generate (2 items, 1 errors): 3",
        "|  |  |  x refine (2 items, 0 errors): 3 4",
        "|  * generate (3 items, 0 errors): 0 1 2",
    ]
    assert draw_graph(graph.Graph(Sorting(), ())) == "none found"
    solved_graph, _ = run_single_graph(lambda _: "1 " * 50, graph.run_best_of_n, "1" * 50)
    assert draw_graph(solved_graph).endswith("errors): " + "1 " * 34 + "...")


def test_part_defaults_to_sixteen_items_and_token_budget_applies():
    for length, parts in ((16, 1), (17, 2)):
        _, model = run_single_graph(sort_with_dropped_digit, graph.split_and_merge, "1" * length)
        assert len(model.prompt_batches[0]) == parts
    assert run_single_graph(sort_with_dropped_digit, graph.run_tree_refinement, max_tokens=1)[
        0
    ].bill.exhausted


def test_tree_refinement_keeps_better_thought():
    solved_graph, _ = run_single_graph(
        lambda prompt: "1 2 3 4" if "mend" in prompt else "1",
        partial(graph.run_tree_refinement, levels=3),
    )
    assert (solved_graph.result.operation, solved_graph.result.answer) == ("refine", "1 2 3 4")


def test_max_calls_defaults_to_1000():
    (tree,) = tree_of_thoughts(ScriptedModel(str), Maze(), ["goal"])
    assert (
        tree.bill.max_calls == run_single_graph(str, graph.run_best_of_n)[0].bill.max_calls == 1000
    )
