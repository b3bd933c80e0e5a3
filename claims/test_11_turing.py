"""PENCIL's theorem: a Turing machine in a transformer of fixed size."""

from itertools import pairwise, zip_longest
from random import Random

from cot.core import Decoding, Prompt
from cot.harness import Paper, claim, control
from cot.pencil.rule import SEP, iterate_contexts, longest_context, reduce
from cot.pencil.turing.interpreter import generate_tokens
from cot.pencil.turing.machine import (
    BUSY_BEAVER,
    COUNTER,
    decode_context,
    generate_run,
    make_prompt,
    sample_machine,
    simulate_machine,
)
from cot.pencil.turing.program import build_program

YANG = "Yang et al. 2025, arXiv 2503.14337"


def sample_cases(seed, count):
    """Return random machines, each with an input of up to 7 symbols."""
    rng = Random(seed)
    cases = []
    for _ in range(count):
        machine = sample_machine(rng)
        input_tape = "".join(rng.choices("012", k=rng.randrange(8)))
        cases.append((machine, input_tape))
    return cases


def get_all_tokens(machine, input_tape, max_steps):
    return [*make_prompt(input_tape), *generate_run(machine, input_tape, max_steps)]


def format_tape_and_context(machine, input_tape):
    """Format the start of a run. Each line has the tape, with its [head], and the context."""
    lines = []
    for count, context in enumerate(iterate_contexts(get_all_tokens(machine, input_tape, 100)), 1):
        if count < len(make_prompt(input_tape)) or SEP in context:
            continue  # the prompt or a summary is incomplete
        _, tape, head = decode_context(context)
        marked_tape = f"{tape[:head]}[{tape[head]}]{tape[head + 1 :]}"
        lines.append(marked_tape.ljust(8) + " ".join(context[1:]))
    return "\n".join(lines[:16])


@claim(
    "pencil-turing",
    evidence="exact",
    scope="We run 300 random machines of 3 states and 3 symbols, and stop them after 150 steps if "
    "they have not halted. We also run the busy beaver of 4 states, and a binary counter of up to "
    "11 digits. T counts the steps and the tokens of the input, and S counts the cells.",
    paper=Paper(
        YANG,
        "PENCIL simulates a Turing machine in O(T) tokens and O(S) context; "
        "a plain chain needs O(T).",
        "agrees",
    ),
)
def test_pencil_simulates_turing_machines_in_little_space(figures, seed):
    """PENCIL's run ends as the machine does, within 3T tokens and a context of 6S + 3. On a binary
    counter the plain chain's context grows exponentially, and PENCIL's linearly."""
    cases = [(machine, input_tape, 150) for machine, input_tape in sample_cases(seed, 300)]
    cases.append((BUSY_BEAVER, "", 200))
    cases += [(COUNTER, "1" * digits, 10**5) for digits in range(2, 12)]

    matches = []
    tokens_per_step = []
    context_per_cell = []
    counter_plain = {}
    counter_pencil = {}
    for machine, input_tape, max_steps in cases:
        expected, step_count = simulate_machine(machine, input_tape, max_steps)
        tokens = get_all_tokens(machine, input_tape, max_steps)
        # T: a plain chain has every step, and no summary.
        plain_length = len(make_prompt(input_tape)) + step_count
        max_context_length = longest_context(tokens)
        matches.append(decode_context(reduce(tokens)) == expected)
        tokens_per_step.append(len(tokens) / plain_length)
        context_per_cell.append((max_context_length - 3) / len(expected.tape))
        if machine is COUNTER:
            counter_plain[len(input_tape)] = plain_length
            counter_pencil[len(input_tape)] = max_context_length

    figures.rate("same-result", matches)
    figures.exact("tokens-per-step", max(tokens_per_step))
    figures.exact("context-per-cell", max(context_per_cell))
    figures.exact("counter-plain", counter_plain[11])
    figures.exact("counter-pencil", counter_pencil[11])
    lines = {"plain chain": counter_plain, "PENCIL": counter_pencil}
    figures.plot("digits of the counter", "longest context (tokens)", lines, log="y")
    transcript = format_tape_and_context(COUNTER, "11")
    figures.show("a counter's tape, beside the context that stands for it", transcript)
    figures.show("the busy beaver's", format_tape_and_context(BUSY_BEAVER, ""))

    assert all(matches)
    assert max(tokens_per_step) <= 3
    assert max(context_per_cell) <= 6
    assert all(counter_plain[digits + 1] > 1.8 * counter_plain[digits] for digits in range(4, 11))
    assert counter_plain[11] > 100 * counter_pencil[11]


@control("pencil-turing")
def test_another_machines_run_does_not_pass(figures, seed):
    """The comparison can fail: one machine's run seldom ends as the next machine does."""
    matches = []
    for (machine, input_tape), (next_machine, _) in pairwise(sample_cases(seed, 60)):
        outcome = decode_context(reduce(get_all_tokens(machine, input_tape, 50)))
        next_outcome, _ = simulate_machine(next_machine, input_tape, 50)
        matches.append(outcome == next_outcome)
    assert figures.rate("same-result", matches).high < 0.25


@claim(
    "fasp-transformer",
    evidence="exact",
    scope="Each machine's table is compiled into its own weights. Position enters as one number, "
    "and attention is a softmax sharp enough to act as a hard one. Float64 keeps it exact up to a "
    "context of 4,096 tokens, and longer ones are refused. Runs here are cut at 80 tokens; the "
    "package's tests run longer ones.",
    paper=Paper(
        YANG, "A transformer of fixed size, written in FASP, carries out that simulation.", "agrees"
    ),
)
def test_a_compiled_transformer_runs_the_machine(figures, seed):
    """With no training, a transformer compiled from the program writes the interpreter's tokens,
    which are the machine's. A machine's one set of weights serves inputs of different lengths."""
    from cot.pencil.turing.compiler import compile_model

    cases = [
        (BUSY_BEAVER, [""]),
        (sample_machine(Random(seed)), ["", "2102"]),
        (COUNTER, ["11", "1" * 9]),
    ]
    matches = []
    for machine, input_tapes in cases:
        program = build_program(machine)
        model = compile_model(program)
        prompts = [Prompt(" ".join(make_prompt(input_tape))) for input_tape in input_tapes]
        replies = model.generate(prompts, Decoding(max_tokens=80))
        for input_tape, (trace,) in zip(input_tapes, replies, strict=True):
            interpreted = list(generate_tokens(program, make_prompt(input_tape), 80))
            assert interpreted == list(generate_run(machine, input_tape, 80))[:80]
            matches += [a == b for a, b in zip_longest(trace.text.split(), interpreted)]

    # `model` and `replies` belong to the last case, the counter.
    parameters = list(model.network.parameters())
    figures.exact("counter-layers", len(model.network.layers))
    figures.exact("counter-weights", sum(parameter.numel() for parameter in parameters))
    figures.rate("same-token", matches)
    for (trace,) in replies:
        figures.show("the compiled counter", trace, highlight=SEP)

    assert all(matches)
