"""Tree of Thoughts and Graph of Thoughts as registered methods, and their output in `cot ask`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cot.core import Result
from cot.methods import graph, tree
from cot.methods.base import Context, Method, Solver
from cot.methods.drawing import draw_graph, draw_tree
from cot.methods.play24 import Hand, Play24, Play24InEnglish
from cot.tasks.dataset import Capability
from cot.tasks.game24 import is_solution, is_solvable


@dataclass
class _TreeSearch:
    """Plays the Game of 24. An answer is whether the solution is correct."""

    strategy: Callable[..., Any]
    voting: bool = False

    def solve_questions(self, context: Context, texts: Sequence[str]) -> list[Result]:
        results = []
        for search_tree in self._build_trees(context, texts):
            solution = search_tree.solution
            answer = solution and is_solution(str(search_tree.root), solution.expression)
            results.append(Result(answer, search_tree.bill.traces))
        return results

    def render_search(self, context: Context, text: str) -> list[str]:
        (search_tree,) = self._build_trees(context, [text])
        expression = search_tree.solution.expression if search_tree.solution else ""
        truth = "solvable" if is_solvable(search_tree.root.numbers) else "not solvable"
        cost = f"{search_tree.bill.calls} calls, {search_tree.bill.tokens} tokens"
        return [
            draw_tree(search_tree, Hand.describe),
            "(* the winning path, + explored, x pruned, [the model's value])",
            f"{expression} = 24" if is_solution(text, expression) else "none found",
            f"{cost}, {search_tree.malformed} malformed steps dropped",
            f"truth: {truth} without fractions or numbers above 100",
        ]

    def _build_trees(self, context: Context, texts: Sequence[str]) -> list[tree.Tree[Hand]]:
        model, dataset, settings, _ = context
        problem = Play24InEnglish(voting=self.voting) if dataset.is_english else Play24()
        hands = [Hand.deal(text) for text in texts]
        return tree.tree_of_thoughts(model, problem, hands, self.strategy, seed=settings.seed)


@dataclass
class _GraphSearch:
    """Solves a divisible task. An answer is the error count of the result."""

    plan: Callable[..., Any]

    def solve_questions(self, context: Context, texts: Sequence[str]) -> list[Result]:
        results = []
        for search_graph in self._build_graphs(context, texts, context.dataset.task.lengths[0]):
            error_count = search_graph.result and search_graph.score_thought(search_graph.result)
            results.append(Result(error_count, search_graph.bill.traces))
        return results

    def render_search(self, context: Context, text: str) -> list[str]:
        # Split even a short input, so that there is a graph to show: into quarters of 4 to 16.
        part_length = min(16, max(4, len(text.split()) // 4))
        (search_graph,) = self._build_graphs(context, [text], part_length)
        return [
            draw_graph(search_graph),
            f"model: {search_graph.result and search_graph.result.answer}",
            f"truth: {context.dataset.task.answer(search_graph.items)}",
            f"calls: {search_graph.bill.calls}, tokens: {search_graph.bill.tokens}",
        ]

    def _build_graphs(self, context: Context, texts: Sequence[str], part: int) -> list[graph.Graph]:
        model, dataset, settings, _ = context
        inputs = [tuple(text.split()) for text in texts]
        plan = partial(self.plan, part=part) if self.plan is graph.split_and_merge else self.plan
        return graph.graph_of_thoughts(model, dataset.task, inputs, plan, seed=settings.seed)


def _define_search(name: str, requires: Capability, search: _TreeSearch | _GraphSearch) -> Method:
    def create_solver(context: Context) -> Solver:
        return partial(search.solve_questions, context)

    return Method(
        name,
        requires,
        create_solver,
        settings=["seed"],
        is_single_call=False,
        is_truncation_expected=isinstance(search, _TreeSearch),
        render_search=search.render_search,
    )


SEARCH_METHODS = [
    _define_search("tree", "tree-search", _TreeSearch(tree.breadth_first)),
    _define_search("tree-depth-first", "tree-search", _TreeSearch(tree.depth_first)),
    _define_search("tree-voting", "tree-voting", _TreeSearch(tree.breadth_first, voting=True)),
    _define_search("chain", "graph-search", _GraphSearch(graph.run_best_of_n)),
    _define_search("tree", "graph-search", _GraphSearch(graph.run_tree_refinement)),
    _define_search("graph", "graph-search", _GraphSearch(graph.split_and_merge)),
]
