"""Turing machines: a reference simulator, and the same computation as PENCIL's tokens.

A step is one token, such as B/1/L: the new state, the symbol written, and the move. The head is at
the sum of the moves, and a cell holds the last symbol written there. So all previous steps can be
replaced by a summary: a few tokens that rewrite the tape and move the head back.

>>> steps = list(generate_run(BUSY_BEAVER, "", max_steps=4))
>>> steps
['B/1/R', 'A/1/L', 'B/1/L', 'A/1/L']
>>> decode_context([CALL, *steps])
SimulationResult(is_halted=False, tape='0111', head=0)
>>> simulate_machine(BUSY_BEAVER, "", max_steps=4)
(SimulationResult(is_halted=False, tape='0111', head=0), 4)
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, product
from random import Random
from typing import NamedTuple

from cot.pencil.rule import CALL, RETURN, SEP

_START = "A"
HALT = "H"
BLANK = "0"
MOVES = {"L": -1, "N": 0, "R": 1}  # only a summary uses N, which does not move

# The transition table: (state, symbol read) -> (new state, symbol written, "L" or "R")
Machine = Mapping[tuple[str, str], tuple[str, str, str]]


class SimulationResult(NamedTuple):
    is_halted: bool  # False if the machine was stopped at max_steps
    tape: str  # from the leftmost visited cell to the rightmost
    head: int  # an index into `tape`


def simulate_machine(
    machine: Machine, input_tape: str, max_steps: int
) -> tuple[SimulationResult, int]:
    """Run the machine directly, with no tokens. Return the result and the step count."""
    tape = list(input_tape or BLANK)
    head = 0
    state = _START
    step_count = 0
    while state != HALT and step_count < max_steps:
        state, symbol, move = machine[state, tape[head]]
        tape[head] = symbol
        head += 1 if move == "R" else -1
        step_count += 1
        if head < 0:
            tape.insert(0, BLANK)
            head = 0
        elif head == len(tape):
            tape.append(BLANK)
    return SimulationResult(state == HALT, "".join(tape), head), step_count


@dataclass
class _Configuration:
    state: str = _START
    cells: dict[int, str] = field(default_factory=dict)
    head: int = 0
    leftmost: int = 0  # the range of visited cells, inclusive
    rightmost: int = 0

    def apply_steps(self, tokens: Iterable[str]) -> _Configuration:
        for token in tokens:
            self.state, symbol, move = token.split("/")
            self.cells[self.head] = symbol
            self.head += MOVES[move]
            self.leftmost = min(self.leftmost, self.head)
            self.rightmost = max(self.rightmost, self.head)
        return self

    def get_symbol(self, cell: int) -> str:
        return self.cells.get(cell, BLANK)

    def build_summary(self) -> list[str]:
        """Rewrite the tape from left to right, then move back to the head."""
        path = [(cell, "R") for cell in range(self.leftmost, self.rightmost)]
        path += [(cell, "L") for cell in range(self.rightmost, self.head, -1)]
        path.append((self.head, "N"))
        return [f"{self.state}/{self.get_symbol(cell)}/{move}" for cell, move in path]

    @property
    def summary_length(self) -> int:
        return (self.rightmost - self.leftmost) + (self.rightmost - self.head) + 1


def make_prompt(input_tape: str) -> list[str]:
    """Encode the input as the summary of a tape that contains it."""
    rightmost = max(0, len(input_tape) - 1)
    configuration = _Configuration(cells=dict(enumerate(input_tape)), rightmost=rightmost)
    return [CALL, *configuration.build_summary()]


def generate_run(machine: Machine, input_tape: str, max_steps: int) -> Iterator[str]:
    """Yield a token for each step, and a summary whenever it would more than halve the context."""
    summary = make_prompt(input_tape)[1:]
    configuration = _Configuration().apply_steps(summary)
    context_length = len(summary)
    for _ in range(max_steps):
        if configuration.state == HALT:
            return
        if context_length > 2 * configuration.summary_length:
            summary = configuration.build_summary()
            yield from (SEP, CALL, *summary, RETURN)
            configuration = _Configuration().apply_steps(summary)  # only the summary is retained
            context_length = len(summary)
        step = "/".join(machine[configuration.state, configuration.get_symbol(configuration.head)])
        configuration.apply_steps([step])
        context_length += 1
        yield step


def decode_context(context: Sequence[str]) -> SimulationResult:
    """Return the result that a reduced context encodes. `context[0]` is a [CALL]."""
    final = _Configuration().apply_steps(context[1:])
    tape = "".join(map(final.get_symbol, range(final.leftmost, final.rightmost + 1)))
    return SimulationResult(final.state == HALT, tape, final.head - final.leftmost)


def parse_machine(table: str) -> Machine:
    """Parse the standard notation: a row for each state A, B, ..., with three letters per symbol.

    >>> parse_machine("1RB0LA_1LA1RH")["A", "0"]  # "1RB": write 1, move right, enter state B
    ('B', '1', 'R')
    """
    machine = {}
    for state, row in zip("ABCDEFG", table.split("_"), strict=False):
        for symbol, (new_symbol, move, new_state) in enumerate(batched(row, 3, strict=True)):
            machine[state, str(symbol)] = (new_state, new_symbol, move)
    return machine


def sample_machine(rng: Random) -> Machine:
    """Sample a machine of three states and three symbols. A transition halts with p = 0.1."""
    machine = {}
    for state, symbol in product("ABC", "012"):
        new_state = rng.choice("ABC" * 3 + HALT)
        machine[state, symbol] = (new_state, rng.choice("012"), rng.choice("LR"))
    return machine


# Brady's busy beaver of four states halts after 107 steps, with 13 ones on the tape.
BUSY_BEAVER = parse_machine("1RB1LB_1LA0LC_1RH1LD_1RD0RA")
# A little-endian binary counter that halts on overflow. Since 0 is the blank, the symbols 1 and 2
# encode the digits zero and one.
COUNTER = parse_machine("0RH2LB1RA_0RA1LB2LB")
