"""Render trees and graphs of thoughts as text.

In a tree, * marks the solution path, + any other expanded state, and x a pruned state, which was
never expanded. A state's estimated value follows in brackets.

>>> tree = Tree(problem=None, root="cat", expanded=["cat", "cot"], solution="dot")
>>> tree.parents = {"cot": "cat", "car": "cat", "dot": "cot"}
>>> tree.values = {"cot": 0.9, "car": 0.2}
>>> print(draw_tree(tree))
* cat
|  * cot  [0.90]
|  |  * dot
|  x car  [0.20]
"""

from collections.abc import Callable, Hashable, Iterator
from textwrap import shorten

from cot.methods.graph import Graph, Thought
from cot.methods.tree import Tree

_MAX_PRUNED = 2  # pruned children shown under one state
_INDENT = "|  "


def draw_tree[State: Hashable](tree: Tree[State], describe: Callable[[State], str] = str) -> str:
    """Render every expanded state, with its value and its best pruned children."""
    markers = dict.fromkeys(tree.expanded, "+") | dict.fromkeys(tree.path(), "*")

    def render_lines(state: State, indent: str) -> Iterator[str]:
        value = f"  [{tree.values[state]:.2f}]" if state in tree.values else ""
        yield f"{indent}{markers.get(state, 'x')} {describe(state)}{value}"
        children = [child for child, parent in tree.parents.items() if parent == state]
        children.sort(key=lambda child: -tree.values.get(child, 0))
        visited = [child for child in children if child in markers]
        pruned = [child for child in children if child not in markers]
        for child in visited + pruned[:_MAX_PRUNED]:
            yield from render_lines(child, indent + _INDENT)
        if len(pruned) > _MAX_PRUNED:
            yield f"{indent}{_INDENT}x {len(pruned) - _MAX_PRUNED} more pruned"

    return "\n".join(render_lines(tree.root, ""))


def draw_graph(graph: Graph) -> str:
    """Render the result, with each thought's parents below it. An x marks a rejected refinement."""
    if graph.result is None:
        return "none found"
    accepted = [graph.result]
    for thought in accepted:  # breadth-first traversal of the result's ancestors
        accepted += thought.parents
    refinements = [thought for thought in graph.thoughts if thought.operation == "refine"]

    def describe(thought: Thought) -> str:
        counts = f"{len(thought.items)} items, {graph.score_thought(thought)} errors"
        answer = shorten(thought.answer, 72, placeholder=" ...")
        return f"{thought.operation} ({counts}): {answer}"

    def render_lines(thought: Thought, indent: str) -> Iterator[str]:
        yield f"{indent}* {describe(thought)}"
        for refinement in refinements:
            if refinement.parents[0] is thought and refinement not in accepted:
                yield f"{indent}{_INDENT}x {describe(refinement)}"
        for parent in thought.parents:
            yield from render_lines(parent, indent + _INDENT)

    return "\n".join(render_lines(graph.result, ""))
