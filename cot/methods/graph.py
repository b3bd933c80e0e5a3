"""Graph of Thoughts: a thought can have several parents. Besta et al. 2024, arXiv 2308.09687.

A thought is an answer for a part of the input. Here the model sorts each half, then merges them:

>>> import cot
>>> sorter, digits = cot.load("sorting"), tuple("31415926")
>>> plan = lambda graph: split_and_merge(graph, part=4)
>>> (graph,) = graph_of_thoughts(sorter.model, sorter.task, [digits], plan)
>>> [parent.answer for parent in graph.result.parents], graph.result.answer
(['1 1 3 4', '2 5 6 9'], '1 1 2 3 4 5 6 9')

`Graph` has the paper's five operations: generate, aggregate, refine, score and keep the best. A
plan composes them into a `Search`, a generator of model calls. See `calls.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from cot.core import Model, Prompt
from cot.methods.calls import Search, Usage, enforce_budget, gather_searches, run_search
from cot.tasks.divisible import Divisible, Items


@dataclass(eq=False)
class Thought:
    operation: str  # "generate", "aggregate" or "refine"
    items: Items  # the part of the input that it answers
    answer: str
    parents: Sequence[Thought]
    error_count: int | None = None  # cached by `Graph.score_thought`


@dataclass
class Graph:
    """All the thoughts about one input. Each operation that calls the model adds `n` of them."""

    task: Divisible
    items: Items
    bill: Usage = field(default_factory=Usage)
    thoughts: list[Thought] = field(default_factory=list)
    result: Thought | None = None

    def generate_thoughts(self, items: Items, n: int) -> Search[list[Thought]]:
        return self._add_thoughts("generate", self.task.make_solve_prompt(items), items, [], n)

    def aggregate_thoughts(self, parts: Sequence[Thought], n: int) -> Search[list[Thought]]:
        prompt = self.task.make_merge_prompt([part.answer for part in parts])
        items = tuple(item for part in parts for item in part.items)
        return self._add_thoughts("aggregate", prompt, items, parts, n)

    def refine_thought(self, thought: Thought, n: int) -> Search[list[Thought]]:
        prompt = self.task.make_refine_prompt(thought.items, thought.answer)
        return self._add_thoughts("refine", prompt, thought.items, [thought], n)

    def score_thought(self, thought: Thought) -> int:
        """Return the thought's error count. The task computes it exactly, with no model call."""
        if thought.error_count is None:
            thought.error_count = self.task.count_errors(thought.items, thought.answer)
        return thought.error_count

    def keep_best(self, thoughts: Sequence[Thought]) -> Thought:
        return min(thoughts, key=self.score_thought)

    def _add_thoughts(
        self, operation: str, prompt: Prompt, items: Items, parents: Sequence[Thought], n: int
    ) -> Search[list[Thought]]:
        """Add and return `n` thoughts: the greedy reply to `prompt`, and `n - 1` samples."""
        greedy = self.task.get_decoding(items)
        calls = [(prompt, greedy)]
        if n > 1:
            calls.append((prompt, replace(greedy, n=n - 1, temperature=1.0)))
        replies = yield calls
        answers = [trace.visible for traces in replies for trace in traces]
        thoughts = [Thought(operation, items, answer, parents) for answer in answers]
        self.thoughts += thoughts
        return thoughts


def run_best_of_n(graph: Graph, n: int = 1) -> Search[Thought]:
    """Solve the whole input `n` times, and keep the best. With n = 1, this is a single chain."""
    thoughts = yield from graph.generate_thoughts(graph.items, n)
    return graph.keep_best(thoughts)


def run_tree_refinement(graph: Graph, n: int = 5, levels: int = 2) -> Search[Thought]:
    """Refine the best thought so far at each level. No thought has more than one parent."""
    best = yield from run_best_of_n(graph, n)
    for _ in range(levels - 1):
        refinements = yield from graph.refine_thought(best, n)
        best = graph.keep_best([best, *refinements])
    return best


def split_and_merge(graph: Graph, part: int = 16, retries: int = 2) -> Search[Thought]:
    """The paper's plan: halve the input down to `part` items, solve the parts, and merge pairs."""

    def solve_part(items: Items) -> Search[Thought]:
        if len(items) <= part:
            (best,) = yield from graph.generate_thoughts(items, 1)
        else:
            middle = len(items) // 2
            searches = [solve_part(items[:middle]), solve_part(items[middle:])]
            halves = yield from gather_searches(searches)
            (best,) = yield from graph.aggregate_thoughts(halves, 1)
        if graph.score_thought(best) != 0:  # refine now, before a merge propagates the errors
            refinements = yield from graph.refine_thought(best, retries)
            best = graph.keep_best([best, *refinements])
        return best

    return solve_part(graph.items)


def graph_of_thoughts(
    model: Model,
    task: Divisible,
    inputs: Sequence[Items],
    plan: Callable[[Graph], Search[Thought]] = split_and_merge,
    max_calls: float = 1000,
    max_tokens: float = inf,
    seed: int = 0,
) -> list[Graph]:
    """Run `plan` on each input. `max_calls` and `max_tokens` apply to each graph separately.

    If a graph exhausts its budget, its result is its best thought about the whole input, or None.
    """
    graphs = [Graph(task, items, Usage(max_calls, max_tokens)) for items in inputs]
    searches = [enforce_budget(plan(graph), graph.bill) for graph in graphs]
    results = run_search(model, gather_searches(searches), seed)
    for graph, result in zip(graphs, results, strict=True):
        complete = [thought for thought in graph.thoughts if thought.items == graph.items]
        graph.result = result or min(complete, key=graph.score_thought, default=None)
    return graphs
