"""The FASP program that simulates a Turing machine, with the same tokens as `generate_run`.

>>> from cot.pencil.turing.interpreter import generate_tokens
>>> from cot.pencil.turing.machine import BUSY_BEAVER, make_prompt
>>> list(generate_tokens(build_program(BUSY_BEAVER), make_prompt(""), max_tokens=4))
['B/1/R', 'A/1/L', 'B/1/L', 'A/1/L']

The program has two phases, and distinguishes them by whether the context contains a [SEP]:

    simulating     [CALL] steps
    summarising    [CALL] steps [SEP] [CALL] the summary so far
"""

from collections.abc import Mapping
from itertools import product

from cot.pencil.rule import CALL, RETURN, SEP
from cot.pencil.turing import fasp
from cot.pencil.turing.fasp import POSITION, Variable, apply_gate
from cot.pencil.turing.machine import BLANK, HALT, MOVES, Machine
from cot.vocabulary import END

_STATE, _SYMBOL, _MOVE = range(3)  # the field indices of a step token, such as B/1/L

_OneHot = Mapping[str, Variable]  # an indicator variable for each possible value


def _has_field(field: int, value: str) -> Variable:
    return fasp.embed_tokens(lambda token: "/" in token and token.split("/")[field] == value)


def build_program(machine: Machine) -> dict[str, Variable]:
    """Return the logit of each token."""
    states = sorted({state for state, _ in machine} | {HALT})
    symbols = sorted({symbol for _, symbol in machine})
    is_step = fasp.embed_tokens(lambda token: "/" in token)
    is_sep = fasp.embed_tokens(lambda token: token == SEP)
    move = _has_field(_MOVE, "R") - _has_field(_MOVE, "L")
    is_summarising = fasp.compute_running_max(is_sep)
    is_simulating = 1 - is_summarising

    # The machine's configuration, from the steps before any [SEP].
    machine_move = apply_gate(move, is_simulating)
    head = fasp.compute_running_sum(machine_move)
    leftmost = fasp.compute_running_min(head)
    rightmost = fasp.compute_running_max(head)
    indicators = [_has_field(_STATE, q) for q in states]
    last_step = fasp.apply_attention([1], [apply_gate(POSITION, is_step)], indicators)
    state = dict(zip(states, last_step, strict=True))

    # The summary's total length, the number of its tokens so far, and its current cell.
    summary_length = 2 * rightmost - leftmost - head + 1
    summary_index = fasp.compute_running_sum(apply_gate(is_step, is_summarising))
    cursor = leftmost + fasp.compute_running_sum(move - machine_move)

    # A step writes before it moves, so it wrote to the cell `head - machine_move`.
    cell = fasp.select_value(is_summarising, cursor, head)
    symbol = _read_cell(cell, symbols, head - machine_move, apply_gate(is_step, is_simulating))

    # While simulating, one transition is active: the one for which all three conditions are true.
    active = {(q, a): apply_gate(1, state[q] + symbol[a] + is_simulating - 2) for q, a in machine}

    # A summary repeats the state and each cell's symbol, with the moves R...R L...L N.
    is_right_move = fasp.is_less(summary_index, rightmost - leftmost)
    is_last = fasp.is_equal(summary_index, summary_length - 1)
    summary_move = {"R": is_right_move, "N": is_last, "L": 1 - is_right_move - is_last}

    def select_field(field: int, summary_value: _OneHot) -> _OneHot:
        """Select one field of the next step, from the transition table or from the summary."""
        selected = {}
        for value, from_summary in summary_value.items():
            from_table = sum(active[key] for key in machine if machine[key][field] == value)
            selected[value] = apply_gate(from_summary, is_summarising) + from_table
        return selected

    next_state = select_field(_STATE, state)
    next_symbol = select_field(_SYMBOL, symbol)
    next_move = select_field(_MOVE, summary_move)

    # A step's logit is its number of matching fields, so the correct step has 3. A required control
    # token overrides it with 4, and the end token with 5.
    needs_summary = apply_gate(fasp.is_less(2 * summary_length, POSITION - 1), is_simulating)
    logits = {
        END: 5 * state[HALT],
        CALL: 4 * is_sep,
        SEP: 4 * needs_summary,
        RETURN: 4 * fasp.is_equal(summary_index, summary_length),
    }
    for q, a, d in product(states, symbols, MOVES):
        logits[f"{q}/{a}/{d}"] = next_state[q] + next_symbol[a] + next_move[d]
    return logits


def _read_cell(cell: Variable, symbols: list[str], address: Variable, mask: Variable) -> _OneHot:
    """Return the symbol of the last step in `mask` whose `address` is `cell`, or else the blank."""
    non_blanks = [symbol for symbol in symbols if symbol != BLANK]
    indicators = [_has_field(_SYMBOL, symbol) for symbol in non_blanks]
    found = fasp.find_rightmost_match(cell, address, mask, indicators)
    is_blank = 1 - sum(found, fasp.to_variable(0))
    return {BLANK: is_blank} | dict(zip(non_blanks, found, strict=True))
