"""Our trainer and generation engine against transformers' GPT-2 of the same size."""

import time
from itertools import count, product
from math import inf

import pytest
import torch
from clock import format_seconds, time_best_round
from torch.nn.functional import cross_entropy
from transformers import GPT2Config, GPT2LMHeadModel

import cot
from cot.core import Decoding
from cot.methods.prompting import prompts_for
from cot.models.hardware import resolve_dtype
from cot.places import LECTURE, recipe_named
from cot.training.packing import get_corpus
from cot.training.step import NO_LOSS
from cot.training.trainer import Trainer

pytestmark = pytest.mark.peer
MIN_TIMEOUT_SECONDS = 25  # for each of GPT-2's six training settings


def create_gpt2(config, vocabulary_size):
    """Return a randomly initialized GPT-2 with the dimensions of our `config`, and no dropout."""
    torch.manual_seed(0)
    gpt2_config = GPT2Config(
        vocab_size=vocabulary_size,
        bos_token_id=0,
        eos_token_id=0,
        n_layer=config.layers,
        n_embd=config.width,
        n_head=config.heads,
        n_positions=config.window,
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
    )
    return GPT2LMHeadModel(gpt2_config)


def test_training_time_to_95_percent_against_gpt2(benchmark, add_row):
    """Both models get the same examples in batches of the same size. Evaluation is not timed."""
    recipe = recipe_named("two-hop", LECTURE)
    task = recipe.task
    trainer = Trainer(recipe, resolve_dtype("auto", "cpu"))
    tokenizer = trainer.model.tokenizer
    corpus = get_corpus(task, recipe.config.window)
    chains = [
        f"{question.text} <think> {task.bridge(question)} {question.text.split()[2]} "
        f"= {question.answer}"
        for question in task.unseen()
    ]
    test_tokens = torch.tensor([tokenizer.encode(chain) for chain in chains])

    @torch.no_grad()
    def compute_accuracy(compute_logits):
        # Greedy decoding produces a chain if and only if each token after <think> is the argmax.
        predictions = compute_logits(test_tokens[:, :-1]).argmax(-1)
        return (predictions[:, 3:] == test_tokens[:, 4:]).all(1).float().mean()

    def time_training(steps, compute_logits, timeout):
        """Return the seconds of training until accuracy reaches 95%, or inf if it does not."""
        elapsed = 0
        for step in count(1):
            start_time = time.perf_counter()
            if next(steps, None) is None or elapsed > timeout:
                return inf
            elapsed += time.perf_counter() - start_time
            if step % 25 == 0 and compute_accuracy(compute_logits) >= 0.95:
                return elapsed

    def iterate_adamw_steps(gpt2, learning_rate, dtype):
        optimizer = torch.optim.AdamW(
            gpt2.parameters(),
            learning_rate,
            betas=(0.9, 0.95),
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        example_indices = (i for indices in corpus.pack_rows(0) for i in indices)
        batch_size = round(recipe.batch_tokens / corpus.lengths.mean())
        yield 0
        for step in count(1):
            batch = corpus.make_batch([[next(example_indices)] for _ in range(batch_size)])
            optimizer.param_groups[0]["lr"] = learning_rate * min(1, step / 20)
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                logits = gpt2(batch.tokens, use_cache=False).logits.float()
            loss = cross_entropy(
                logits.flatten(0, 1), batch.targets.flatten(), ignore_index=NO_LOSS
            )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield step

    arguments = (trainer.run(), trainer.network, MIN_TIMEOUT_SECONDS)
    our_seconds = benchmark.pedantic(time_training, arguments)
    timeout = max(MIN_TIMEOUT_SECONDS, 6 * our_seconds)  # enough to show a speedup of 5
    peer_seconds = timeout
    for dtype, learning_rate in product((torch.bfloat16, torch.float32), (3e-3, 1e-3, 1e-2)):
        gpt2 = create_gpt2(recipe.config, len(tokenizer))
        steps = iterate_adamw_steps(gpt2, learning_rate, dtype)
        next(steps)  # constructs the optimizer, which is not timed
        seconds = time_training(steps, lambda tokens, gpt2=gpt2: gpt2(tokens).logits, peer_seconds)
        peer_seconds = min(peer_seconds, seconds)
    speedup = peer_seconds / our_seconds
    prefix = "over " if peer_seconds == timeout else ""
    peer_time = prefix + format_seconds(peer_seconds)
    peer_cell = f"GPT-2 with AdamW, the best of 3 rates in 2 precisions: {peer_time}"
    label = "training to 95% on unseen combinations"
    add_row("peers", label, format_seconds(our_seconds), peer_cell, f"{prefix}{speedup:.1f}")
    assert speedup >= 5


@pytest.mark.parametrize(
    ("recipe_name", "description"),
    [("worksheets", "of a sure model"), ("cups-skipping", "that part ways early")],
)
def test_sampling_time_against_gpt2(benchmark, add_row, recipe_name, description):
    """GPT-2 has random weights and no end token, and generates our chains' mean token count."""
    trained_model = cot.load(recipe_name)
    engine = trained_model.model
    task = trained_model.task
    prompts = prompts_for(task.test(count=200), task.form, task.form.trigger)
    decoding = Decoding(n=64, temperature=1.0)
    replies = benchmark.pedantic(engine.generate, (prompts, decoding), rounds=3)
    token_count = sum(len(trace.tokens) for traces in replies for trace in traces)
    reply_length = 1 + round(token_count / (200 * 64))
    prompt_tokens = torch.tensor([engine.encode(prompt) for prompt in prompts])

    def generate_with_gpt2(gpt2, batch_size):
        for batch in prompt_tokens.split(batch_size):
            gpt2.generate(
                batch,
                attention_mask=torch.ones_like(batch),
                max_new_tokens=reply_length,
                do_sample=True,
                top_k=0,
                num_return_sequences=64,
                eos_token_id=None,
                pad_token_id=0,
            )

    peers = [
        create_gpt2(trained_model.recipe.config, len(engine.tokenizer)).eval().to(dtype)
        for dtype in (torch.float32, torch.bfloat16)
    ]
    peer_seconds = min(
        time_best_round(generate_with_gpt2, gpt2, batch_size, rounds=2)[0]
        for gpt2, batch_size in product(peers, (10, 40, 200))
    )
    our_seconds = benchmark.stats["min"]
    speedup = peer_seconds / our_seconds
    label = f"64 chains {description}, for each of 200 questions"
    peer_cell = f"GPT-2's `generate`, the best of 6 settings: {format_seconds(peer_seconds)}"
    add_row("peers", label, format_seconds(our_seconds), peer_cell, f"{speedup:.1f}")
    assert speedup >= 4
