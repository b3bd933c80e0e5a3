"""The cached, batched engine against the plain loop, and against a full recomputation."""

from dataclasses import replace
from random import Random
from threading import get_ident

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.generate import generate
from cot.models.engine import Engine
from cot.models.hardware import tune_allocator, use_threads
from cot.models.prompt_lookup import PromptLookup
from cot.pencil.erasing import ErasingEngine
from cot.pencil.rule import Context, Erasure
from cot.transformer import ModelConfig, Transformer
from cot.vocabulary import Vocabulary

WORDS = list("abcdefg")


def create_random_engine(positions="rotary", window=96):
    network = Transformer(ModelConfig(2, 16, 2, window, positions), len(WORDS) + 1, seed=0)
    generator = torch.Generator().manual_seed(1)
    for weight in network.parameters():
        weight.data = 0.4 * torch.randn(weight.shape, generator=generator)
    return Engine(network, Vocabulary(WORDS))


def compute_next_logits(model, ids, grad=False):
    with torch.set_grad_enabled(grad):
        return model.network(torch.tensor([ids]))[0, -1]


TEXTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join)
POSITIONS = st.sampled_from(["learned", "rotary", "recency"])


@given(POSITIONS, st.sampled_from([0, 40]), st.lists(TEXTS, min_size=1, max_size=4), st.booleans())
def test_greedy_batch_matches_plain_loop(positions, prefix_length, suffixes, small_cache):
    model = create_random_engine(positions, window=prefix_length + 20)
    model.cache_tokens = 100 if small_cache else 10_000
    texts = ["b " * prefix_length + suffix for suffix in suffixes]
    replies = model.generate([Prompt(text) for text in texts], Decoding(n=2))
    for text, traces in zip(texts, replies, strict=True):
        expected = generate(model.network, model.tokenizer, text)
        assert [trace.text.strip() for trace in traces] == [expected, expected]


@given(POSITIONS, TEXTS, st.sampled_from([0.5, 1, 3]), st.integers(0, 1000))
def test_sample_matches_plain_loop_with_same_seed(positions, text, temperature, seed):
    model = create_random_engine(positions, window=30)
    ((trace,),) = model.generate([Prompt(text)], Decoding(temperature=temperature, seed=seed))
    assert trace.text.strip() == generate(model.network, model.tokenizer, text, temperature, seed)


@given(POSITIONS, st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from([0, 0.5]))
def test_prompt_lookup_preserves_output(positions, suffixes, temperature):
    model = create_random_engine(positions, window=40)
    model.prompt_lookup = PromptLookup(model.forward, model.network.window)
    for text in [f"a b c {suffix}" for suffix in suffixes] * 2:
        ((trace,),) = model.generate([Prompt(text)], Decoding(temperature=temperature))
        assert trace.text.strip() == generate(model.network, model.tokenizer, text, temperature)


def test_parallel_decoding_preserves_samples():
    model = create_random_engine(window=30)
    model.cache_tokens = 200
    thread_ids = set()
    model.network.register_forward_pre_hook(lambda *_: thread_ids.add(get_ident()))

    def sample_texts(thread_count):
        with use_threads(thread_count):
            replies = model.generate([Prompt("a b"), Prompt("c")], Decoding(n=17, temperature=1))
        return [[trace.text for trace in traces] for traces in replies]

    single_threaded = sample_texts(1)
    assert thread_ids == {get_ident()}
    assert sample_texts(2) == single_threaded and len(thread_ids) > 1


def test_prompt_lookup_saves_forward_passes_and_reuses_cached_prompt():
    model = create_random_engine("recency")
    model.prompt_lookup = PromptLookup(model.forward, model.network.window)
    input_lengths = []
    model.network.register_forward_pre_hook(
        lambda _, inputs: input_lengths.append(inputs[0].numel())
    )
    prompt = Prompt("a b c d e f g " * 3)
    ((trace,),) = model.generate([prompt], Decoding(max_tokens=40))
    assert input_lengths[0] == 21 and len(input_lengths) < len(trace.tokens) * 0.75
    input_lengths.clear()
    model.generate([prompt], Decoding(max_tokens=1))
    assert input_lengths == [1]


@pytest.mark.parametrize("positions", ["learned", "rotary", "recency"])
@pytest.mark.parametrize("prefix_length", [0, 40])
@pytest.mark.parametrize("cache_tokens", [100, 10_000])
def test_token_scores_match_full_recomputation(positions, prefix_length, cache_tokens):
    model, rng = create_random_engine(positions), Random(0)
    model.cache_tokens = cache_tokens
    prefix = rng.choices(WORDS, k=prefix_length)
    prompts = [
        Prompt(" ".join(prefix + rng.choices(WORDS, k=k)), " a" * (k % 2)) for k in (1, 52, 4, 4, 9)
    ]
    replies = model.generate(prompts, Decoding(n=3, temperature=2, max_tokens=8))
    lengths = {len(trace.tokens) for traces in replies for trace in traces}
    assert len(lengths) > 1  # so some rows were dropped during decoding
    for prompt, traces in zip(prompts, replies, strict=True):
        for trace in traces:
            ids = model.encode(prompt)
            for token, logprob, margin in zip(
                trace.tokens, trace.logprobs, trace.margins, strict=True
            ):
                probs = compute_next_logits(model, ids).softmax(-1)
                ids.append(model.tokenizer.ids[token.strip()])
                assert logprob == pytest.approx(probs[ids[-1]].log().item(), abs=1e-3)
                assert margin == pytest.approx(-probs.topk(2).values.diff().item(), abs=1e-4)


def apply_test_rule(tokens, prompt_length):
    """A reduction rule for tests: "a" erases two previous tokens, and "f g" is malformed."""
    if len(tokens) > prompt_length + 3 and tokens[-2:] == ["f", "g"]:
        raise InputError("malformed")
    if len(tokens) > prompt_length + 2 and tokens[-1] == "a":
        prefix_length = max(prompt_length, len(tokens) - 6)
        return Erasure(prefix_length, tokens[prefix_length + 2 : -1])


@pytest.mark.parametrize("seed", range(40))
def test_forks_erasures_stops_and_window_combine_correctly(seed):
    rng = Random(seed)
    model = create_random_engine(window=(window := rng.choice([5, 17, 48, 70])))
    cache_tokens, rule = rng.choice([1, 200, 10_000]), rng.choice([None, apply_test_rule])
    if rule:
        model = ErasingEngine(model.network, model.tokenizer, rule=rule)
    model.cache_tokens = cache_tokens
    prefix = rng.choices(WORDS, k=rng.choice([0, 40]))
    prompts = [
        Prompt(" ".join((prefix + rng.choices(WORDS, k=k))[: window - 1]))
        for k in rng.sample([1, 2, 15], 2)
    ] * 2
    stops = rng.choice([(), (" b c",)])
    max_tokens = rng.choice([1, 20, 45])
    decoding = Decoding(
        3,
        rng.choice([0, 0.3, 3]),
        branch=rng.random() < 0.3,
        max_tokens=max_tokens,
        stop=stops,
        seed=seed,
    )
    for trace in (trace for traces in model.generate(prompts, decoding) for trace in traces):
        context = Context(trace.prompt.text.split(), rule or (lambda *_: None))
        is_malformed = False
        for word, logprob in zip(trace.text.split(), trace.logprobs, strict=True):
            ids = [model.tokenizer.ids[token] for token in context.tokens]
            logprobs = compute_next_logits(model, ids).log_softmax(-1)
            assert logprob == pytest.approx(logprobs[model.tokenizer.ids[word]].item(), abs=2e-3)
            try:
                context.append(word)
            except InputError:
                is_malformed = True
        assert (trace.stop == "malformed") == is_malformed
        assert not any(stop in trace.text for stop in stops)
        assert (
            trace.stop != "length"
            or len(trace.tokens) == max_tokens
            or len(context.tokens) == window
        )


def test_branches_start_with_top_tokens_in_rank_order():
    model = create_random_engine()
    (traces,) = model.generate([Prompt("a b")], Decoding(n=8, branch=True, max_tokens=1))
    expected = [
        model.tokenizer.words[i]
        for i in compute_next_logits(model, [1, 2]).argsort(descending=True)
    ]
    assert [trace.text.strip() or "<end>" for trace in traces] == expected
    with pytest.raises(InputError, match="9 first tokens: the vocabulary has 8"):
        model.generate([Prompt("a")], Decoding(n=9, branch=True))


@pytest.mark.parametrize("cache_tokens", [200, 10_000])
def test_diverging_sample_does_not_change_other_samples(cache_tokens):
    """A rounding difference between processors must affect only the sample where it occurs."""
    model = replace(create_random_engine(), cache_tokens=cache_tokens)
    sampling = Decoding(n=8, temperature=2, max_tokens=30)
    before, after = (
        model.generate([Prompt(first), Prompt("b c"), Prompt("c c a")], sampling) for first in "ab"
    )
    assert [len(trace.tokens) for trace in before[0]] != [len(trace.tokens) for trace in after[0]]
    for traces_before, traces_after in zip(before[1:], after[1:], strict=True):
        assert [trace.text for trace in traces_before] == [trace.text for trace in traces_after]


def test_context_window_truncates_reply_and_rejects_long_prompt():
    model = create_random_engine(window=6)
    (traces,) = model.generate([Prompt("a b c d")], Decoding(n=50, temperature=5))
    assert {len(trace.tokens) for trace in traces if trace.stop == "length"} == {2}
    with pytest.raises(InputError, match="1 to 5 tokens, not 6"):
        model.generate([Prompt("a b c d e f")])


@pytest.mark.parametrize(
    "settings", [{"n": 0}, {"temperature": -1}, {"temperature": float("nan")}, {"max_tokens": 0}]
)
def test_invalid_decoding_is_rejected(settings):
    with pytest.raises(InputError):
        Decoding(**settings)


def test_allocator_is_tuned_once_by_first_engine():
    tune_allocator.cache_clear()
    create_random_engine()
    create_random_engine()
    assert tune_allocator.cache_info().misses == 1
