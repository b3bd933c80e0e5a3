import re
from itertools import islice
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_engine import compute_next_logits
from torch.utils.flop_counter import FlopCounterMode

from cot import load
from cot.cli.solve import _format_erasure
from cot.core import Decoding, Example, Prompt
from cot.pencil import reduce
from cot.pencil.layout import SparseBatch, encode_run, split_run
from cot.pencil.rule import CALL, RETURN, SEP, Context, longest_context
from cot.pencil.scoring import extract_answer, score_instances
from cot.pencil.task import make_example, make_question, run_of
from cot.pencil.tasks.logic import sample_clauses
from cot.pencil.tasks.puzzles import EinsteinTask
from cot.pencil.tasks.qbf import QbfTask
from cot.pencil.tasks.sat import SatTask
from cot.pencil.teacher_forcing import find_first_mismatches
from cot.pencil.training import LongThoughts, count_step_flops
from cot.training.step import NO_LOSS, Batch, compute_loss
from cot.transformer import ModelConfig


@given(st.text("((||))ab", max_size=30))
def test_reduce_matches_regex_rewriting(text):
    tokens = [{"(": CALL, "|": SEP, ")": RETURN}.get(character, character) for character in text]
    while ")" in text:
        if not (match := re.match(r"([^)]*)\([^()]*\|([^|)]*)\)", text)):
            with pytest.raises(ValueError, match="at position"):
                reduce(tokens)
            return
        text = match[1] + match[2] + text[match.end() :]
    assert reduce(tokens) == [{"(": CALL, "|": SEP}.get(character, character) for character in text]


def test_reduce_handles_tail_call_and_reports_error_position():
    assert reduce(f"c {CALL} t {SEP} {CALL} s {RETURN} u".split()) == ["c", CALL, "s", "u"]
    with pytest.raises(ValueError, match=r"no matching \[SEP\] \(at position 5\)"):
        reduce([CALL, "t", SEP, "a", RETURN, RETURN])


def create_random_model(task, window, erasing=True):
    config = ModelConfig(2, 16, 2, window, "nearby")
    model = LongThoughts("toy", task, config, erasing=erasing).create_untrained_model()
    network = model.network
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.data = 0.3 * torch.randn(weight.shape, generator=generator)
    return network, model


EMPTY_ANSWER = Example("?", f"no {CALL} 1 {SEP} {RETURN} 2 = True")


@pytest.mark.parametrize(
    ("task_type", "window", "erasing", "chunk_length"),
    [
        (QbfTask, 99, True, 999),
        (QbfTask, 99, True, 20),
        (QbfTask, 64, False, 30),
        (SatTask, 200, True, 100),
    ],
)
def test_layout_matches_loss_and_gradients_of_separate_contexts(
    task_type, window, erasing, chunk_length
):
    task = task_type(sizes=(3,))
    network, model = create_random_model(task, window, erasing)
    examples = [make_example(instance) for instance in task.sample(3, 1)]
    if isinstance(task, QbfTask):
        examples.append(EMPTY_ANSWER)
    ids = model.tokenizer.ids
    losses = []
    for prompt, completion in examples:
        context = Context(prompt.split(), model.rule)
        for token in [*completion.split(), "<end>"]:
            logits = compute_next_logits(model, [ids[t] for t in context.tokens], grad=True)
            losses.append(-logits.log_softmax(-1)[ids[token]])
            context.append(token)
    separate_loss = torch.stack(losses).mean()
    runs = [encode_run(example, model) for example in examples]
    chunks = [chunk for run in runs for chunk in split_run(run, chunk_length)]
    batch = SparseBatch.from_run(np.concatenate(chunks[::-1], axis=1))
    layout_loss = compute_loss(network, batch)
    torch.testing.assert_close(
        layout_loss, compute_loss(network, Batch(*batch))
    )  # with a dense mask
    weights = list(network.parameters())
    torch.testing.assert_close(layout_loss, separate_loss)
    torch.testing.assert_close(
        torch.autograd.grad(layout_loss, weights),
        torch.autograd.grad(separate_loss, weights),
        atol=1e-5,
        rtol=1e-3,
    )


def test_run_is_truncated_at_window_overflow():
    task = EinsteinTask(sizes=(3,))
    _, model = create_random_model(task, 300)
    examples = [make_example(puzzle) for puzzle in task.sample(3, 30, "train")]
    overflowing = [
        example for example in examples if longest_context(" ".join(example).split()) >= 300
    ]
    assert 0 < len(overflowing) < 15
    _, targets, positions, _ = encode_run(overflowing[0], model)
    target_tokens = [model.tokenizer.words[token_id] for token_id in targets if token_id != NO_LOSS]
    assert (
        positions.max() == 298
        and target_tokens == overflowing[0].completion.split()[: len(target_tokens)]
    )

    recipe = LongThoughts("toy", task, model.network.config, batch_tokens=4000)
    assert max(batch.positions.max() for batch in islice(recipe.iterate_batches(model), 10)) == 298


@pytest.mark.parametrize("erasing", [True, False])
def test_too_small_window_raises_before_first_batch(erasing):
    recipe = LongThoughts("toy", SatTask(sizes=(3, 6)), ModelConfig(window=99), erasing=erasing)
    with pytest.raises(ValueError, match=r"size 6 needs .* overflows window=99"):
        next(recipe.iterate_batches(recipe.create_untrained_model()))


def test_batches_are_resumable_and_start_with_smallest_size():
    recipe = LongThoughts("toy", QbfTask(sizes=(3, 6, 6)), ModelConfig(window=256), steps=600)
    model = recipe.create_untrained_model()
    batches = list(islice(recipe.iterate_batches(model), 128))
    for step in (5, 64, 70):
        assert torch.equal(next(recipe.iterate_batches(model, step)).tokens, batches[step].tokens)

    def count_tokens_by_size(batches):
        tokens = {3: 0, 6: 0}
        for batch in batches:
            starts = (batch.positions[0] == 0).nonzero()[1:, 0]
            for chunk in batch.tokens[0].tensor_split(starts):
                tokens[6 if model.tokenizer.ids["#19"] in chunk else 3] += len(chunk)
        return tokens

    token_counts = count_tokens_by_size(batches[64:])
    assert count_tokens_by_size(batches[:64])[6] == 0
    assert token_counts[6] / token_counts[3] == pytest.approx(2, rel=0.05)


def test_step_flops_match_torch_counter_minus_masked_attention():
    recipe = LongThoughts("toy", QbfTask(sizes=(3,)), ModelConfig(3, 32, window=40))
    network = recipe.create_untrained_model().network
    tokens = torch.ones(1, 40, dtype=torch.int64)
    targets = torch.where(torch.arange(40) < 10, NO_LOSS, tokens)
    batch = Batch(tokens, targets, positions=torch.arange(40)[None])
    with FlopCounterMode(display=False) as counter:
        compute_loss(network, batch).backward()
    masked_pairs = 40 * 39 // 2
    assert (
        count_step_flops(batch, network) == counter.get_total_flops() - 3 * masked_pairs * 12 * 32
    )


@pytest.mark.parametrize("erasing", [True, False])
def test_generation_with_erasure_matches_uncached_logprobs(erasing):
    network, model = create_random_model(QbfTask(sizes=(3,)), 40, erasing)
    control_ids = [model.tokenizer.ids[token] for token in (CALL, SEP, RETURN)]
    logit_bias = torch.zeros(len(model.tokenizer))
    logit_bias[control_ids] = 2.5
    network.register_forward_hook(lambda _, __, logits: logits + logit_bias)
    prompts = [Prompt(f"{CALL} 1 {SEP} {CALL} 2 {SEP}"), Prompt("? no")]
    groups = model.generate(prompts, Decoding(n=12, temperature=1, max_tokens=60))
    traces = [trace for group in groups for trace in group]
    if erasing:
        assert any(trace.stop == "malformed" for trace in traces)
    else:
        assert any(len(trace.tokens) > 40 for trace in traces)
    assert any(trace.text.count(RETURN) > 1 for trace in traces)
    for trace in traces:
        context = Context(trace.prompt.text.split(), model.rule)
        for token, logprob in list(zip(trace.text.split(), trace.logprobs, strict=True))[:-1]:
            logits = compute_next_logits(model, [model.tokenizer.ids[t] for t in context.tokens])
            recomputed = logits.log_softmax(-1)[model.tokenizer.ids[token]].item()
            assert recomputed == pytest.approx(logprob, abs=1e-3)
            context.append(token)


def format_dimacs(variable_count, clauses, prefix=""):
    lines = [" ".join(map(str, clause)) + " 0\n" for clause in clauses]
    return f"p cnf {variable_count} {len(clauses)}\n{prefix}" + "".join(lines)


@pytest.fixture
def run_solve(cot, tmp_path):
    def run_command(text, *options):
        (tmp_path / "f.cnf").write_bytes(text.encode())
        return cot("solve", tmp_path / "f.cnf", *options)

    return run_command


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("c SATLIB\r\nc\r\np cnf 3  2 \r\n 1 -2\r\n3 0\r\n-1 0\r\n%\r\n0\r\n\r\n", "SATISFIABLE"),
        ("p cnf 1 2\n1 1 0 -1", "UNSATISFIABLE"),
        ("p cnf 0 0\n", "SATISFIABLE"),
        ("p cnf 2 1\n0\n", "UNSATISFIABLE"),
        ("p cnf 9 2\na 9 0\ne 2 0\n9 -2 0\n-9 2 0\n", "SATISFIABLE"),
        ("p cnf 9 2\ne 2 0\na 9 0\n9 -2 0\n-9 2 0\n", "UNSATISFIABLE"),
        ("p cnf 9 2\na 9 0\n9 -2 0\n-9 2 0\n", "UNSATISFIABLE"),  # free variables are outermost
    ],
)
def test_solve_parses_dimacs_variants(run_solve, text, answer):
    status, output = run_solve(text, "--watch")
    assert status == 0 and f"\ns {answer}\n" in output
    assert "by the procedure" in output and "as a plain chain" in output


@pytest.mark.parametrize("columns", range(40, 100, 7))
def test_format_erasure_never_truncates_token(columns):
    context = ["[CALL]", "-12", "False", "[SEP]"] * 10
    printed_tokens = _format_erasure(context, 60, 2.0, columns).split(".")[-1].split()
    assert printed_tokens and printed_tokens == context[-len(printed_tokens) :]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("c only a comment", "f.cnf: expected the header"),
        ("p cnf 2 1\na 1 0\ne 1 0\n1 2 0", "line 3: cannot quantify 1"),
        ("1 2 0", "line 1: expected the header"),
        ("p cnf 2 1\n1 x 0", "line 2: 'x' is not"),
        ("p cnf 2 1\n1 3 0", "no variable 3"),
        ("p cnf 2 2\n1 2 0", "declares 2 clauses and has 1"),
        (format_dimacs(61, [range(1, 62)]), "limit for SAT is 60"),
        (format_dimacs(21, [range(1, 22)], "a 1 0\n"), "limit for QBF is 20"),
    ],
)
def test_solve_reports_invalid_input(run_solve, text, message):
    status, output = run_solve(text)
    assert status == 2 and message in output


def test_solve_stops_at_max_tokens(run_solve):
    free_pairs = [clause for v in range(1, 57, 2) for clause in ((v, v + 1), (-v, -v - 1))]
    contradiction = [(59, 60), (59, -60), (-59, 60), (-59, -60)]  # found again after each guess
    status, output = run_solve(
        format_dimacs(60, 3 * free_pairs + contradiction), "--max-tokens", 50_000
    )
    assert status == 2 and "s UNKNOWN" in output and "after 50,000 tokens" in output


def test_solve_with_model_matches_procedure(run_solve):
    for text in (
        format_dimacs(10, sample_clauses(10, 43, Random(0))),
        format_dimacs(
            10, sample_clauses(10, 20, Random(0)), "e 1 2 3 0\na 4 0\ne 5 6 7 8 9 10 0\n"
        ),
    ):
        model_output = run_solve(text, "--model")[1].splitlines()
        procedure_output = run_solve(text)[1].splitlines()
        assert "trained model" in model_output[0] and model_output[1:] == procedure_output[1:]


@pytest.mark.parametrize(
    ("clauses", "options", "message"),
    [
        (sample_clauses(30, 129, Random(0)), [], "(10, 43)]. This formula has (30, 129);"),
        ([(1, 2, 3)] * 12 + [(1, 2)], [], "This formula has (3, 13) and is not 3-CNF"),
        ([(1, 2, 3)] * 13, ["qbf"], "qbf is not a PENCIL model for SatTask"),
        ([(1, 2, 3)] * 13, ["sat-plain"], "sat-plain is not a PENCIL model"),
        ([(1, 2, 3)] * 13, ["sat", "qbf"], "at most one recipe name"),
    ],
)
def test_solve_rejects_unsuitable_model(run_solve, clauses, options, message):
    status, output = run_solve(format_dimacs(30, clauses), "--model", *options)
    assert status == 2 and message in output


def test_solve_accepts_recipe_name_before_file(cot, tmp_path):
    path = tmp_path / "f.cnf"
    path.write_text(format_dimacs(3, sample_clauses(3, 13, Random(0))))
    status, output = cot("solve", "--model", "sat", path)
    assert status == 0 and "by the trained model sat" in output
    assert cot("solve", path, "--model=sat") == (status, output)
    assert cot("solve")[0] == cot("solve", "--model")[0] == 2


def test_test_questions_are_validation_instances_of_smallest_size():
    task = QbfTask(sizes=(5, 4))
    questions = task.get_test_questions()
    assert questions == [make_question(formula) for formula in task.sample(4, 100, "validation")]


def test_teacher_forcing_finds_first_mismatch_with_greedy_decoding():
    trained_model = load("qbf")
    recipe, model = trained_model.recipe, trained_model.model
    examples = [make_example(formula) for formula in recipe.task.sample(5, 5, "validation")]
    example = max(examples, key=lambda example: len(example.completion))
    run = model.generate([Prompt(example.prompt)], Decoding(max_tokens=5000))[0][0].text.split()
    mismatch_index = len(run) - 1 - run[::-1].index("yes")
    runs = [run, [*run[:mismatch_index], "no", *run[mismatch_index + 1 :]]]
    forced = [Example(example.prompt, " ".join(tokens)) for tokens in runs]
    assert find_first_mismatches(model, forced) == [None, mismatch_index]


def test_teacher_forcing_counts_across_chunks_and_stops_at_window(monkeypatch):
    monkeypatch.setattr("cot.pencil.teacher_forcing._CHUNK_LENGTH", 50)
    trained_model = load("qbf")
    recipe, model = trained_model.recipe, trained_model.model
    example = make_example(recipe.task.sample(5, 1, "validation")[0])
    run = example.completion.split()
    wrong_answer = Example(example.prompt, " ".join([*run[:-1], "end"]))
    assert find_first_mismatches(model, [example, wrong_answer]) == [None, len(run) - 1]

    small_window_model = recipe.with_changes(window=80).create_untrained_model()
    small_window_model.network.load_state_dict(model.network.state_dict())
    ((trace,),) = small_window_model.generate([Prompt(example.prompt)], Decoding(max_tokens=5000))
    (mismatch_index,) = find_first_mismatches(small_window_model, [example])
    assert trace.stop == "length" and mismatch_index in (len(trace.tokens) - 1, len(trace.tokens))


def test_score_instances_matches_full_generation(monkeypatch):
    monkeypatch.setattr("cot.pencil.scoring._ROUND_LENGTH", 150)
    trained_model = load("qbf-plain")  # at size 7 it often diverges after its window has slid
    recipe, model = trained_model.recipe, trained_model.model
    formulas = recipe.task.sample(7, 12, "validation")
    prompts = [Prompt(" ".join(formula.prompt())) for formula in formulas]
    traces = [trace for (trace,) in model.generate(prompts, Decoding(max_tokens=3000))]
    scores = score_instances(model, formulas)
    assert not all(score.is_exact_match for score in scores)
    for formula, trace, score in zip(formulas, traces, scores, strict=True):
        assert score.is_exact_match == (trace.text.strip() == make_example(formula).completion)
        if trace.stop == "end" and len(trace.tokens) < 1.5 * len(list(run_of(formula))):
            assert score.is_correct == (extract_answer(trace) == formula.truth())
