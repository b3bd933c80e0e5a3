from itertools import accumulate
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.models.kv_cache import KVCache
from cot.pencil import reduce
from cot.pencil.turing import fasp
from cot.pencil.turing.compiler import MAX_CONTEXT_LENGTH, CompiledTransformer, compile_model
from cot.pencil.turing.interpreter import Interpreter
from cot.pencil.turing.machine import (
    BUSY_BEAVER,
    COUNTER,
    decode_context,
    generate_run,
    make_prompt,
    parse_machine,
    sample_machine,
    simulate_machine,
)
from cot.pencil.turing.program import build_program


def find_rightmost_reference(targets, keys, values):
    last_values = {}
    results = []
    for target, key, value in zip(targets, keys, values, strict=True):
        last_values[key] = value
        results.append(last_values.get(target, 0))
    return results


# Each FASP operation, with its reference implementation on lists.
OPERATIONS = [
    (
        lambda a, b, c: a - 2 * b + 1,
        lambda a, b, c: [x - 2 * y + 1 for x, y in zip(a, b, strict=True)],
    ),
    (
        lambda a, b, c: fasp.compute_product(a, b),
        lambda a, b, c: [x * y for x, y in zip(a, b, strict=True)],
    ),
    (
        lambda a, b, c: fasp.is_equal(a, b),
        lambda a, b, c: [x == y for x, y in zip(a, b, strict=True)],
    ),
    (
        lambda a, b, c: fasp.select_value(fasp.is_less(a, b), c, a),
        lambda *abc: [z if x < y else x for x, y, z in zip(*abc, strict=True)],
    ),
    (lambda a, b, c: fasp.compute_running_sum(a), lambda a, b, c: list(accumulate(a))),
    (lambda a, b, c: fasp.compute_running_max(a), lambda a, b, c: list(accumulate(a, max))),
    (lambda a, b, c: fasp.compute_running_min(a), lambda a, b, c: list(accumulate(a, min))),
    (lambda a, b, c: fasp.find_rightmost_match(a, b, 1, [c])[0], find_rightmost_reference),
]
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 99)] * 3), min_size=1, max_size=5
)


@given(PROGRAMS, st.lists(st.integers(0, 3), min_size=1, max_size=10))
def test_compiler_and_interpreter_match_reference_semantics(statements, tokens):
    variables = [fasp.embed_tokens(lambda token: int(token) - 1), fasp.POSITION]
    reference_values = [[token - 1 for token in tokens], list(range(1, len(tokens) + 1))]
    for (operation, reference), *operand_indices in statements:
        result = reference(
            *(reference_values[index % len(reference_values)] for index in operand_indices)
        )
        if max(map(abs, result)) < 1000:
            variables.append(
                operation(*(variables[index % len(variables)] for index in operand_indices))
            )
            reference_values.append(result)
    interpreter = Interpreter(variables)
    interpreted = [interpreter.process_token(str(token)) for token in tokens]
    assert interpreted == [list(column) for column in zip(*reference_values, strict=True)]
    positions = torch.arange(len(tokens))[None]
    network = CompiledTransformer(variables, "0123")
    attend = KVCache().make_slot_attention(positions)
    compiled = network(torch.tensor([tokens]), positions, attend, positions[0])
    expected = torch.tensor(interpreted, dtype=torch.float64)
    torch.testing.assert_close(compiled, expected, atol=1e-5, rtol=0)


def test_simulator_matches_published_busy_beaver_score():
    outcome, step_count = simulate_machine(BUSY_BEAVER, "", 1000)
    assert (outcome.is_halted, outcome.tape.count("1"), step_count) == (True, 13, 107)


def test_non_halting_machine_stops_at_limit():
    non_halting = parse_machine("1RA1RA")
    tokens = [*make_prompt(""), *generate_run(non_halting, "", 50)]
    assert not decode_context(reduce(tokens)).is_halted
    trace = run_compiled_machine(non_halting, "", 50)
    assert (trace.stop, len(trace.tokens)) == ("length", 50)


def run_compiled_machine(machine, input_tape, max_tokens):
    model = compile_model(build_program(machine))
    prompt = Prompt(" ".join(make_prompt(input_tape)))
    ((trace,),) = model.generate([prompt], Decoding(max_tokens=max_tokens))
    return trace


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.text("012", max_size=5))
def test_compiled_random_machine_matches_reference_run(seed, input_tape):
    machine = sample_machine(Random(seed))
    trace = run_compiled_machine(machine, input_tape, 70)
    assert trace.text.split() == list(generate_run(machine, input_tape, 70))[:70]


@pytest.mark.parametrize(("machine", "input_tape"), [(BUSY_BEAVER, ""), (COUNTER, "11111")])
def test_compiled_machine_halts_with_simulated_outcome(machine, input_tape):
    trace = run_compiled_machine(machine, input_tape, 1000)
    outcome, _ = simulate_machine(machine, input_tape, 1000)
    assert trace.stop == "end"
    assert decode_context(reduce(make_prompt(input_tape) + trace.text.split())) == outcome


def test_float64_is_exact_up_to_max_context_length():
    input_tape = "".join(Random(0).choices("12", k=(MAX_CONTEXT_LENGTH - 60) // 2))
    trace = run_compiled_machine(COUNTER, input_tape, 50)
    assert trace.text.split() == list(generate_run(COUNTER, input_tape, 50))
    with pytest.raises(InputError, match="4095 tokens"):
        run_compiled_machine(COUNTER, "1" * MAX_CONTEXT_LENGTH, 1)
