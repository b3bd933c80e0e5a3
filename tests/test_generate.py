"""The plain generation loop and its sampler."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.generate import generate, sample
from cot.models.engine import Engine
from cot.transformer import ModelConfig, Transformer
from cot.vocabulary import Vocabulary

VOCABULARY = Vocabulary(list("abcdefg"))


@pytest.fixture
def network():
    return Transformer(ModelConfig(width=16, window=8), len(VOCABULARY))


def test_generate_matches_engine_greedy_and_sampled(network):
    engine = Engine(network, VOCABULARY)
    for prompt in "abcdefg":
        ((greedy,),) = engine.generate([Prompt(prompt)], Decoding(temperature=0))
        ((sampled,),) = engine.generate([Prompt(prompt)], Decoding(temperature=1))
        assert generate(network, VOCABULARY, prompt) == greedy.text.strip()
        assert generate(network, VOCABULARY, prompt, temperature=1) == sampled.text.strip()


@pytest.mark.parametrize(
    ("prompt", "temperature", "message"),
    [
        ("", 0, "prompt must have 1 to 7 tokens, not 0"),
        ("a " * 8, 0, "prompt must have 1 to 7 tokens, not 8"),
        ("a", -1, "temperature must be at least 0, not -1"),
    ],
)
def test_invalid_prompt_or_temperature_raises_input_error(network, prompt, temperature, message):
    with pytest.raises(InputError, match=message):
        generate(network, VOCABULARY, prompt, temperature)


def test_sample_normalizes_each_row_without_overflow():
    logits = torch.tensor([[1000.0, 1001.0, 0.0], [-500.0, -1000.0, -499.0]])
    assert sample(logits, 0.01, np.full(2, 0.5, np.float32)).tolist() == [1, 2]


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_samples_follow_tempered_softmax(temperature):
    logits = torch.tensor([1.0, 0.0, -torch.inf, 2.0])
    draws = np.random.default_rng(0).random(20_000, np.float32)
    counts = Counter(sample(logits.expand(20_000, -1), temperature, draws).tolist())
    expected = (logits.double() / temperature).softmax(-1) * 20_000
    assert counts[2] == 0
    assert chisquare([counts[i] for i in (0, 1, 3)], expected[[0, 1, 3]]).pvalue > 1e-4


def test_zero_probability_token_is_never_sampled_at_extreme_draws():
    logits = torch.tensor([[-torch.inf, 0.0, -torch.inf]] * 2)
    extreme_draws = np.array([0, 1 - 2**-24], np.float32)
    assert sample(logits, 1, extreme_draws).tolist() == [1, 1]
