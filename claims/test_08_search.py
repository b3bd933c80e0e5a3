"""From chains to trees and graphs."""

from functools import cache, partial
from math import ceil, inf
from random import Random
from statistics import fmean

from cot.evaluation import published
from cot.harness import Paper, claim, control, limit
from cot.methods import graph
from cot.methods.drawing import draw_graph, draw_tree
from cot.methods.play24 import Hand, Play24, generate_single_chains
from cot.methods.tree import breadth_first, depth_first, keep_best, tree_of_thoughts
from cot.stats import mean, rate
from cot.tasks.game24 import format_numbers, is_solution, is_solvable
from cot.voting import plurality

YAO = "Yao et al. 2023, arXiv 2305.10601"
NEW_STATES_SCOPE = (
    "The Game of 24 is played in whole numbers up to 100, and a miscalculated step is dropped. A "
    "state is the numbers that are left. Training left out the 100 test puzzles and every state of "
    "three numbers that they lead to. "
)
EXHAUSTIVE_SEARCH = partial(depth_first, prune_below=0)


@cache  # one instance per model
class MemoizedModel:
    """Caches greedy replies, since the searches evaluate the same states repeatedly.

    A search still counts the tokens of a cached reply.
    """

    def __init__(self, model):
        self.model = model
        self.replies = {}  # by max_tokens, then by prompt

    def generate(self, prompts, decoding):
        assert decoding.temperature == 0
        cached = self.replies.setdefault(decoding.max_tokens, {})
        new_prompts = [prompt for prompt in dict.fromkeys(prompts) if prompt not in cached]
        cached.update(zip(new_prompts, self.model.generate(new_prompts, decoding), strict=True))
        return [cached[prompt] for prompt in prompts]


def get_test_hands(task):
    return [Hand.deal(format_numbers(puzzle)) for puzzle in task.test()]


def run_tree_search(model, problem, strategy=breadth_first):
    return tree_of_thoughts(MemoizedModel(model), problem, get_test_hands(model.task), strategy)


def is_solved(hand, final_hand):
    return final_hand is not None and is_solution(str(hand), final_hand.expression)


def grade_trees(trees):
    return [is_solved(tree.root, tree.solution) for tree in trees]


def get_token_counts(searches):
    return [search.bill.tokens for search in searches]


@cache  # two claims share these trees
def run_guided_search(model, breadth=None):
    """Search by the model's values: breadth-first, or depth-first if `breadth` is None."""
    strategy = partial(breadth_first, breadth=breadth) if breadth else EXHAUSTIVE_SEARCH
    return run_tree_search(model, Play24(), strategy)


class LookupPlay24(Play24):
    """A baseline value function: the label of a state in `training_states`, or else random."""

    def __init__(self, training_states, seed):
        self.training_states = training_states
        self.rng = Random(seed)

    def get_value(self, hand):
        if hand.numbers in self.training_states:
            return is_solvable(hand.numbers)
        return self.rng.random()

    def value(self, hands):
        yield []  # `value` must be a generator, even if it makes no model call
        return [self.get_value(hand) for hand in hands]


def evaluate_lookup_search(model, training_states, seed):
    return grade_trees(run_tree_search(model, LookupPlay24(training_states, seed)))


def evaluate_best_of_n(model, n, seed):
    """Sample `n` chains per puzzle. Return whether any solves it, and their total token count."""
    hands = get_test_hands(model.task)
    chains = generate_single_chains(model, hands * n, temperature=1.0, seed=seed)
    outcomes = []
    token_counts = []
    for i, hand in enumerate(hands):
        attempts = chains[i :: len(hands)]
        outcomes.append(any(is_solved(hand, final_hand) for final_hand, _ in attempts))
        token_counts.append(sum(token_count for _, token_count in attempts))
    return outcomes, token_counts


@claim(
    "tree-beats-chain",
    evidence="trained",
    scope=NEW_STATES_SCOPE
    + "Training did show most states of two numbers, which are one step from the end. The tree's "
    "proposer lists every step, and code recognises 24. The best of n chains gets at least the "
    "tree's tokens, and needs an exact checker too.",
    paper=Paper(
        YAO,
        "GPT-4 on the Game of 24: 74% with a tree of breadth 5, 49% with the best of 100 chains at "
        "a like cost, and 4% with one chain.",
        "differs",
        checked=True,
    ),
    real=["recorded-game-of-24"],
)
def test_a_tree_beats_chains_at_equal_tokens(trained, figures, seed):
    """On puzzles whose first steps all lead to states that training never showed, a search of
    breadth 5 solves more than the best of n chains that spend as many tokens. It needs no foresight
    for that: it also beats them if it scores states by looking them up in the training data."""
    model = trained("game-of-24-new-states")
    hands = get_test_hands(model.task)
    trees = run_guided_search(model, 5)
    training_states = {*model.task.training_states[4], *model.task.training_states[3]}
    visited_states = [state.numbers for tree in trees for state in (tree.root, *tree.values)]
    assert len(hands) == 100 and training_states.isdisjoint(visited_states)

    greedy_chains = generate_single_chains(model, hands)
    tokens_per_chain = fmean(token_count for _, token_count in greedy_chains)
    n = 1 + ceil(fmean(get_token_counts(trees)) / tokens_per_chain)
    best_of_n_outcomes, best_of_n_token_counts = evaluate_best_of_n(model, n, seed)
    outcomes = {
        "tree": grade_trees(trees),
        "lookup": evaluate_lookup_search(model, set(model.task.training_states[2]), seed),
        "best-of-n": best_of_n_outcomes,
        "breadth-1": grade_trees(run_guided_search(model, 1)),
        "chain": [
            is_solved(hand, final_hand)
            for hand, (final_hand, _) in zip(hands, greedy_chains, strict=True)
        ],
    }
    figures.bars("solved (%)", {name: figures.rate(name, outcomes[name]) for name in outcomes})
    figures.show("a tree; * marks the winning path", draw_tree(trees[0], Hand.describe))
    tree_cost = figures.mean("tree-tokens", get_token_counts(trees))

    assert figures.mean("best-of-n-tokens", best_of_n_token_counts).value >= tree_cost.value
    assert figures.gain(outcomes["tree"], outcomes["best-of-n"]).low > 0
    assert figures.gain(outcomes["lookup"], outcomes["best-of-n"], "lookup-gain").low > 0


@control("tree-beats-chain")
def test_random_values_lose_the_gain(trained, figures, seed):
    """With random values in place of the model's, the same search solves over 30 points less."""
    model = trained("game-of-24-new-states")
    random_outcomes = evaluate_lookup_search(model, set(), seed)
    figures.rate("tree", random_outcomes)
    guided_outcomes = grade_trees(run_guided_search(model, 5))
    assert figures.gain(guided_outcomes, random_outcomes, "loss").low > 0.30


@cache
def run_random_search(model, seed):
    """Search depth-first in random order, which uses no tokens for values."""
    return run_tree_search(model, LookupPlay24(set(), seed), EXHAUSTIVE_SEARCH)


@limit("tree-beats-chain")
def test_this_game_is_small_enough_for_brute_force(trained, figures, seed):
    """Trying the proposed steps in random order, with no values at all, solves at least as many
    puzzles as that tree, with fewer tokens on average."""
    model = trained("game-of-24-new-states")
    guided_trees = run_guided_search(model, 5)
    random_trees = run_random_search(model, seed)
    random_accuracy = figures.rate("blind", grade_trees(random_trees))
    random_cost = figures.mean("tokens", get_token_counts(random_trees))
    assert random_accuracy.value >= rate(grade_trees(guided_trees)).value
    assert random_cost.value < fmean(get_token_counts(guided_trees))


def compute_accuracy_by_budget(trees):
    """Return, for each token budget, the fraction of puzzles solved within it."""
    costs = [tree.bill.tokens if is_solved(tree.root, tree.solution) else inf for tree in trees]
    return {budget: rate(cost <= budget for cost in costs) for budget in range(150, 751, 50)}


def measure_token_savings(figures, guided_trees, random_trees):
    """Return the mean tokens that guided search saves, and the mean that random search uses."""
    guided_counts = get_token_counts(guided_trees)
    random_counts = get_token_counts(random_trees)
    pairs = zip(random_counts, guided_counts, strict=True)
    savings = [random_count - guided_count for random_count, guided_count in pairs]
    figures.mean("tokens", guided_counts)
    return figures.mean("saved", savings), figures.mean("blind-tokens", random_counts)


@claim(
    "backtracking-recovers",
    evidence="trained",
    scope=NEW_STATES_SCOPE
    + "A dead end is a puzzle on which the path of highest values fails. No state "
    "is pruned, so any order ends in a solution if the model proposes its steps. The tokens are "
    "counted on all 100 puzzles, including those spent on valuing states.",
)
def test_backtracking_recovers_from_dead_ends(trained, figures, seed):
    """Backtracking recovers from the model's dead ends, as any exhaustive search does. On new
    states, the model's values save under a fifth of the tokens that a search in random order needs
    for a solution."""
    model = trained("game-of-24-new-states")
    dead_ends = [tree.root for tree in run_guided_search(model, 1) if tree.solution is None]
    guided_trees = run_guided_search(model)
    random_trees = run_random_search(model, seed)
    backtracked_trees = [tree for tree in guided_trees if tree.root in dead_ends]
    lines = {
        "by the model's values": compute_accuracy_by_budget(guided_trees),
        "in random order": compute_accuracy_by_budget(random_trees),
    }
    figures.plot("tokens, read and written", "solved within that many (%)", lines)
    cheapest_tree = min(backtracked_trees, key=lambda tree: tree.bill.tokens)
    figures.show("a search that backtracked", draw_tree(cheapest_tree, Hand.describe))

    savings, random_cost = measure_token_savings(figures, guided_trees, random_trees)
    assert figures.rate("recovered", grade_trees(backtracked_trees)).low > 0.50
    assert savings.high < random_cost.value / 5


@control("backtracking-recovers")
def test_remembered_values_do_save_tokens(trained, figures, seed):
    """For a model whose training showed most of these states, the same values do save tokens."""
    random_trees = run_random_search(trained("game-of-24-new-states"), seed)
    guided_trees = run_guided_search(trained("game-of-24"))
    savings, _ = measure_token_savings(figures, guided_trees, random_trees)
    assert savings.low > 0


def run_graph_and_baselines(model, inputs, part_length, seed):
    """Run split-and-merge, and two baselines sized to use at least as many tokens."""

    def run_plan(plan, **settings):
        plan = partial(plan, **settings)
        return graph.graph_of_thoughts(model, model.task, inputs, plan, seed=seed)

    graphs = run_plan(graph.split_and_merge, part=part_length)
    budget = fmean(get_token_counts(graphs))
    input_length = len(inputs[0])
    output_length = len(model.task.answer(inputs[0]).split())
    chain_count = max(1, ceil((budget - input_length) / output_length))
    tree_width = max(1, ceil((budget - 2 * input_length) / (2 * output_length)))  # two levels
    return {
        "graph": graphs,
        "best-of-n": run_plan(graph.run_best_of_n, n=chain_count),
        "tree": run_plan(graph.run_tree_refinement, n=tree_width),
    }


def get_error_counts(searches):
    return [search.score_thought(search.result) for search in searches]


def plot_errors(figures, x_label, runs_by_length):
    lines = {}
    for name, label in {"graph": "graph", "tree": "tree", "best-of-n": "best of n chains"}.items():
        lines[label] = {
            length: mean(get_error_counts(runs[name])) for length, runs in runs_by_length.items()
        }
    figures.plot(x_label, "errors in an answer", lines)


@claim(
    "graph-beats-tree",
    evidence="trained",
    scope="Counting 8 keywords in 256 words, which is one of the paper's own tasks. One model is "
    "trained on every operation at every length, and all methods share an exact scorer. On short "
    "passages the graph gains nothing, nor on sorting, which is the paper's headline.",
    paper=Paper(
        "Besta et al. 2024, arXiv 2308.09687",
        "On sorting 128 digits, against a tree: a median error 62% lower, at 31% less cost.",
        "differs",
        checked=True,
    ),
)
def test_a_graph_beats_a_tree_where_merging_is_easy(trained, figures, seed):
    """On passages too long to count reliably, splitting and merging makes at least 50% fewer errors
    than a tree or the best of n chains, at no more tokens."""
    model = trained("counting")
    runs_by_length = {}
    for length, count in ((64, 10), (128, 10), (256, 30)):
        inputs = model.task.test(length, count)
        runs_by_length[length] = run_graph_and_baselines(model, inputs, part_length=32, seed=seed)
    plot_errors(figures, "words in the passage", runs_by_length)
    runs = runs_by_length[256]
    figures.show("a graph", draw_graph(runs["graph"][0]))
    errors = {name: figures.mean(name, get_error_counts(runs[name])) for name in runs}
    costs = {name: figures.mean(f"{name}-tokens", get_token_counts(runs[name])) for name in runs}
    for baseline in ("tree", "best-of-n"):
        assert errors["graph"].high < errors[baseline].low / 2
        assert costs["graph"].value <= costs[baseline].value


@control("graph-beats-tree")
def test_short_passages_need_no_graph(trained, figures, seed):
    """On passages of 64 words, the best of n chains makes almost no errors, which leaves the graph
    nothing to gain."""
    model = trained("counting")
    runs = run_graph_and_baselines(model, model.task.test(64, 20), part_length=32, seed=seed)
    assert figures.mean("best-of-n", get_error_counts(runs["best-of-n"])).value < 0.25


@limit("graph-beats-tree", long=True)
def test_sorting_gains_nothing(trained, figures, seed):
    """On the paper's own lists of 128 digits, the graph does not halve the errors: merging is no
    easier."""
    model = trained("sorting")
    runs_by_length = {}
    for length in (32, 64, 128):
        inputs = published.load_sorting_inputs(length)[:50]
        runs_by_length[length] = run_graph_and_baselines(model, inputs, part_length=16, seed=seed)
    plot_errors(figures, "digits to sort", runs_by_length)
    runs = runs_by_length[128]
    errors = {name: figures.mean(name, get_error_counts(runs[name])) for name in runs}
    assert errors["graph"].value > errors["best-of-n"].value / 2


def get_last_line(reply):
    return reply.strip().rpartition("\n")[2]


def extract_final_expression(reply):
    return get_last_line(reply).lower().replace("answer: ", "").partition("=")[0]


def grade_logged_replies(puzzles, log):
    """Return our checker's verdicts, [puzzle][reply]. The log stores the replies under "ys"."""
    verdicts = []
    for puzzle, run in zip(puzzles, log, strict=True):
        expressions = [extract_final_expression(reply) for reply in run["ys"]]
        verdicts.append([is_solution(puzzle, expression) for expression in expressions])
    return verdicts


def get_logged_verdicts(log):
    """Return the authors' verdict on every reply, from either of their two log formats."""
    verdicts = []
    for run in log:
        verdicts += run.get("accs") or [info["r"] for info in run["infos"]]
    return verdicts


def flatten_lists(lists):
    return [item for items in lists for item in items]


def matches_logged_beam(step, values):
    """Return whether `keep_best` with `values` selects the states that the logged `step` did."""
    return keep_best(step["new_ys"], values, 5) == step["select_new_ys"]


@claim(
    "recorded-game-of-24",
    evidence="recorded",
    scope="The authors' published rerun on 100 puzzles; the paper's own run of the tree reached "
    "74%. The tree counts as right if any of its five final candidates is. The vote is over the "
    "last lines as written.",
    paper=Paper(
        YAO,
        "GPT-4: 7.3% direct, 4.0% with a chain, 9% with a vote of 100 chains, 74% with a tree.",
        "agrees",
        checked=True,
    ),
)
def test_gpt4s_logs(figures):
    """In GPT-4's logs a tree solves over 50 points more than a chain or a vote. Our checker agrees
    with every stored verdict, and given the stored proposals and values, our beam keeps the same
    states at every step."""
    direct_log = published.load_game24_log("standard_sample_100")
    chain_log = published.load_game24_log("cot_sample_100")
    tree_log = published.load_game24_log("greedy5")
    puzzles = [run["steps"][0]["x"] for run in tree_log]
    candidate_verdicts = grade_logged_replies(puzzles, tree_log)
    vote_outcomes = []
    for puzzle, run in zip(puzzles, chain_log, strict=True):
        voted_line = plurality(get_last_line(reply) for reply in run["ys"])
        vote_outcomes.append(is_solution(puzzle, extract_final_expression(voted_line)))
    outcomes = {
        "direct": flatten_lists(grade_logged_replies(puzzles, direct_log)),
        "chain": flatten_lists(grade_logged_replies(puzzles, chain_log)),
        "vote": vote_outcomes,
        "tree": [any(verdicts) for verdicts in candidate_verdicts],
    }

    accuracies = {name: figures.rate(name, outcomes[name]) for name in outcomes}
    published_accuracies = ["7.3%", "4.0%", "9.0%", "69.0%"]
    assert [accuracy.quoted for accuracy in accuracies.values()] == published_accuracies
    figures.show(f"a chain for {puzzles[0]}", chain_log[0]["ys"][0])
    figures.show("the tree's best candidate", tree_log[0]["ys"][0])
    figures.bars("solved (%)", accuracies)
    assert accuracies["tree"].low > accuracies["chain"].high + 0.50
    assert figures.gain(outcomes["tree"], outcomes["vote"]).value > 0.50

    our_verdicts = outcomes["direct"] + outcomes["chain"] + flatten_lists(candidate_verdicts)
    logged_verdicts = flatten_lists(map(get_logged_verdicts, (direct_log, chain_log, tree_log)))
    pairs = zip(our_verdicts, logged_verdicts, strict=True)
    agreement = figures.rate("same-verdict", [ours == bool(logged) for ours, logged in pairs])
    assert (agreement.value, agreement.n) == (1, 20_500)

    steps = flatten_lists(run["steps"] for run in tree_log)
    beam_matches = [matches_logged_beam(step, step["values"]) for step in steps]
    beam_agreement = figures.rate("same-beam", beam_matches)
    assert (beam_agreement.value, beam_agreement.n) == (1, 400)


@control("recorded-game-of-24")
def test_the_beam_needs_the_values(figures):
    """Given equal values, the beam mostly keeps other states."""
    steps = flatten_lists(run["steps"] for run in published.load_game24_log("greedy5"))
    beam_matches = [matches_logged_beam(step, [0] * len(step["new_ys"])) for step in steps]
    assert figures.rate("same-beam", beam_matches).high < 0.50
