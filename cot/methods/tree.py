"""Tree of Thoughts: a search over a model's thoughts. Yao et al. 2023, arXiv 2305.10601.

A state is a partial solution, and a thought is a step from one state to the next. The model
proposes thoughts and estimates the value of each new state. The strategy selects which to expand.
In the Game of 24, a state is the remaining numbers, and a thought combines two of them:

>>> import cot
>>> from cot.methods.play24 import Hand, Play24
>>> (tree,) = tree_of_thoughts(cot.load("game-of-24").model, Play24(), [Hand.deal("4 7 8 11")])
>>> [str(hand) for hand in tree.path()], tree.solution.expression
(['24', '8 16', '4 4 8', '4 7 8 11'], '(4 * (11 - 7)) + 8')

A function that needs the model returns a `Search`, a generator of model calls. See `calls.py`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from cot.core import Model, Trace
from cot.errors import InputError
from cot.methods.calls import Call, Search, Usage, enforce_budget, gather_searches, run_search


class Problem[State: Hashable](Protocol):
    """The interface that a problem implements for `tree_of_thoughts`."""

    def propose(self, state: State) -> Call:
        """Return the call that prompts the model for the next thoughts."""

    def children(self, state: State, replies: Sequence[Trace]) -> Sequence[State | None]:
        """Return the state after each proposed thought, or None for a malformed thought."""

    def value(self, states: Sequence[State]) -> Search[list[float]]:
        """Estimate each state's value. The paper uses `by_score` or `by_vote`."""

    def solved(self, state: State) -> bool: ...

    def finished(self, state: State) -> bool:
        """Return whether `state` is terminal, so that no thought can follow it."""


def by_score(calls: Sequence[Call], score: Callable[[Trace], float]) -> Search[list[float]]:
    """Evaluate each state in its own call. Its value is the sum of `score` over the samples."""
    replies = yield list(calls)
    return [sum(map(score, traces)) for traces in replies]


def by_vote(call: Call, count: int, choice: Callable[[Trace], int | None]) -> Search[list[float]]:
    """Evaluate `count` states in one call. A state's value is the number of votes for its index."""
    (traces,) = yield [call]
    votes = [choice(trace) for trace in traces]
    return [votes.count(index) for index in range(count)]


def keep_best[State](states: Sequence[State], values: Sequence[float], breadth: int) -> list[State]:
    """Return the `breadth` states of highest value, best first. Ties keep their input order."""
    ranking = sorted(range(len(states)), key=lambda i: -values[i])
    return [states[i] for i in ranking[:breadth]]


@dataclass
class Tree[State: Hashable]:
    """The states that one search has generated, and its solution."""

    problem: Problem[State]
    root: State
    bill: Usage = field(default_factory=Usage)
    parents: dict[State, State] = field(default_factory=dict)
    values: dict[State, float] = field(default_factory=dict)
    expanded: list[State] = field(default_factory=list)
    malformed: int = 0  # the number of proposed thoughts that `problem.children` rejected
    solution: State | None = None

    def expand_states(self, states: Sequence[State]) -> Search[list[State]]:
        """Propose and evaluate the children of `states`. Return the open ones, best first."""
        replies = yield [self.problem.propose(state) for state in states]
        self.expanded += states
        children = []
        for state, traces in zip(states, replies, strict=True):
            for child in self.problem.children(state, traces):
                if child is None:
                    self.malformed += 1
                elif child not in self.parents and child != self.root:
                    self.parents[child] = state
                    children.append(child)

        self.solution = next(filter(self.problem.solved, children), None)
        unfinished = [child for child in children if not self.problem.finished(child)]
        if self.solution is not None or not unfinished:
            return []
        values = yield from self.problem.value(unfinished)
        self.values.update(zip(unfinished, values, strict=True))
        return keep_best(unfinished, values, len(unfinished))

    def path(self) -> Iterator[State]:
        """Yield the states from the solution back to the root, or nothing if it is unsolved."""
        state = self.solution
        while state is not None:
            yield state
            state = self.parents.get(state)


def breadth_first[State: Hashable](tree: Tree[State], breadth: int = 5) -> Search[None]:
    """Beam search: at each level, expand only the best `breadth` states."""
    if breadth < 1:
        raise InputError(f"breadth must be at least 1, not {breadth}")
    beam = [tree.root]
    while beam:
        children = yield from tree.expand_states(beam)
        beam = children[:breadth]


def depth_first[State: Hashable](tree: Tree[State], prune_below: float = 0.01) -> Search[None]:
    """Expand the best child first, with backtracking. Skip values below `prune_below`."""
    stack = [tree.root]
    while stack and tree.solution is None:
        children = yield from tree.expand_states([stack.pop()])
        stack += [child for child in reversed(children) if tree.values[child] >= prune_below]


def tree_of_thoughts[State: Hashable](
    model: Model,
    problem: Problem[State],
    roots: Sequence[State],
    strategy: Callable[[Tree[State]], Search[None]] = breadth_first,
    max_calls: float = 1000,
    max_tokens: float = inf,
    seed: int = 0,
) -> list[Tree[State]]:
    """Search from each root. `max_calls` and `max_tokens` apply to each tree separately."""
    trees = [Tree(problem, root, Usage(max_calls, max_tokens)) for root in roots]
    searches = []
    for tree in trees:
        if problem.solved(tree.root):
            tree.solution = tree.root
        else:
            searches.append(enforce_budget(strategy(tree), tree.bill))
    run_search(model, gather_searches(searches), seed)
    return trees
