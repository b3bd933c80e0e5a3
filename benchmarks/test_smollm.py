"""SmolLM2 on eight-shot GSM8K: our engine against transformers' `generate` and llama.cpp."""

import pytest
import torch
from clock import format_seconds, time_best_round
from llama import SMOLLM, serve_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from cot.answers import english
from cot.core import Decoding
from cot.evaluation import published
from cot.methods.prompting import prompts_for
from cot.models import huggingface
from cot.models.hardware import resolve_dtype
from cot.models.server import ServerModel

pytestmark = pytest.mark.peer
MAX_TOKENS = 64
WORKLOADS = pytest.mark.parametrize(
    ("question_count", "sample_count"), [(32, 1), (2, 16)], ids=["greedy", "16-samples"]
)


@pytest.fixture
def timed_workload(benchmark, question_count, sample_count):
    """Our model, the prompts, the decoding settings, our time in seconds, and the row label."""
    texts = [question.text for question in published.load_gsm8k()[:question_count]]
    prompts = prompts_for(texts, english(), shots=published.load_gsm8k_examples("COT"))
    temperature = 0.7 if sample_count > 1 else 0.0
    decoding = Decoding(sample_count, temperature=temperature, max_tokens=MAX_TOKENS)
    model = huggingface.load(SMOLLM)
    benchmark.pedantic(model.generate, (prompts, decoding), rounds=2)
    decoding_label = f"{sample_count} samples each" if sample_count > 1 else "greedy"
    label = f"SmolLM2, {question_count} questions, {decoding_label}"
    return model, prompts, decoding, benchmark.stats["min"], label


@WORKLOADS
def test_batch_time_against_transformers(add_row, timed_workload, sample_count):
    model, prompts, _, our_seconds, label = timed_workload
    input_ids = [model.encode(prompt) for prompt in prompts for _ in range(sample_count)]
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM, padding_side="left")
    sampling = {"do_sample": False}
    if sample_count > 1:
        sampling = {"do_sample": True, "temperature": 0.7, "top_k": 0}

    def generate_replies(peer, batch_size, prompt_count):
        for start in range(0, prompt_count, batch_size):
            batch = {"input_ids": input_ids[start : start + batch_size]}
            padded_batch = tokenizer.pad(batch, return_tensors="pt")
            peer.generate(**padded_batch, max_new_tokens=MAX_TOKENS, **sampling)

    def time_per_prompt(peer, batch_size):
        seconds, _ = time_best_round(generate_replies, peer, batch_size, batch_size)
        return seconds / batch_size

    # Each dtype and batch size is timed on one batch, and the fastest runs the whole workload.
    dtypes = {resolve_dtype("auto", "cpu"), torch.float32}
    peers = [AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=dtype) for dtype in dtypes]
    peer = min(peers, key=lambda candidate: time_per_prompt(candidate, 4))
    batch_size = min((8, 16, 32), key=lambda size: time_per_prompt(peer, size))
    peer_seconds, _ = time_best_round(generate_replies, peer, batch_size, len(input_ids))
    speedup = peer_seconds / our_seconds
    precision = str(peer.dtype).removeprefix("torch.")
    peer_time = format_seconds(peer_seconds)
    peer_cell = f"`generate` in {precision}, batches of {batch_size}: {peer_time}"
    add_row("peers", label, format_seconds(our_seconds), peer_cell, f"{speedup:.1f}")
    assert speedup >= (4 if sample_count > 1 else 2)


@pytest.mark.parametrize("shot_count", [0, 8])
def test_single_question_latency_against_llama_cpp(benchmark, add_row, tmp_path, shot_count):
    texts = [question.text for question in published.load_gsm8k()[100:111]]
    shots = published.load_gsm8k_examples("COT")[:shot_count]
    warmup_prompt, *prompts = prompts_for(texts, english(), shots=shots)
    decoding = Decoding(max_tokens=MAX_TOKENS)

    def time_sequential_calls(model):
        model.generate([warmup_prompt], decoding)
        return sum(time_best_round(model.generate, [prompt], decoding)[0] for prompt in prompts)

    our_seconds = benchmark.pedantic(time_sequential_calls, (huggingface.load(SMOLLM),))
    with serve_model(tmp_path, "--parallel", "1") as url:
        peer_seconds = time_sequential_calls(ServerModel("smol", url))
    label = f"SmolLM2, 10 questions one by one, after {shot_count} examples"
    peer_cell = f"llama.cpp in float16: {format_seconds(peer_seconds)}"
    add_row(
        "peers", label, format_seconds(our_seconds), peer_cell, f"{peer_seconds / our_seconds:.2f}"
    )
    assert our_seconds <= 2 * peer_seconds


@WORKLOADS
def test_batch_time_against_llama_cpp(add_row, timed_workload, tmp_path):
    _, prompts, decoding, our_seconds, label = timed_workload

    def time_server(slot_count):
        options = ("--parallel", str(slot_count), "--ctx-size", str(1024 * slot_count))
        with serve_model(tmp_path, *options) as url:
            model = ServerModel("smol", url, slot_count)
            seconds, _ = time_best_round(model.generate, prompts, decoding)
        return seconds

    peer_seconds, slot_count = min((time_server(count), count) for count in (2, 4, 8))
    speedup = peer_seconds / our_seconds
    peer_cell = f"llama.cpp in float16, {slot_count} slots: {format_seconds(peer_seconds)}"
    add_row("peers", f"{label}, again", format_seconds(our_seconds), peer_cell, f"{speedup:.1f}")
    assert speedup >= 1
