"""For each architecture, the engine matches `generate` or raises an error."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pretrained import ATTENTION_WINDOW, save_random_model
from transformers import AutoModelForCausalLM
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL_LM_TYPES,
)

from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.models import huggingface
from cot.models.architectures import ARCHITECTURES

SHARED_PREFIX = "These words are the same in each of the prompts. "
BATCHES = [
    ["Hi", "A longer prompt than that."],
    [f"{SHARED_PREFIX}Yes", f"{SHARED_PREFIX}And so on, and on."],
]
BATCHES += [
    [f"{SHARED_PREFIX}Yes"],
    [f"{SHARED_PREFIX}No, no, no"],
]  # single sequences use prompt lookup
MAX_TOKENS = 2 * ATTENTION_WINDOW + 3


def assert_matches_generate(directory):
    engine = huggingface.load(str(directory), precision="float32")
    reference = AutoModelForCausalLM.from_pretrained(
        directory, dtype=torch.float32, attn_implementation="eager"
    )
    for texts in BATCHES:
        prompts = [Prompt(text) for text in texts]
        replies = engine.generate(prompts, Decoding(max_tokens=MAX_TOKENS))
        for prompt, (trace,) in zip(prompts, replies, strict=True):
            ids = torch.tensor([engine.tokenizer.encode_prompt(prompt)])
            expected = reference.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=MAX_TOKENS,
                do_sample=False,
                output_logits=True,
                return_dict_in_generate=True,
            )
            expected_ids = [
                token_id for token_id in expected.sequences[0, ids.shape[1] :].tolist() if token_id
            ]
            assert trace.tokens == engine.tokenizer.decode_pieces(expected_ids)
            logprobs = torch.cat(expected.logits).log_softmax(-1).amax(-1)[: len(expected_ids)]
            assert trace.logprobs == pytest.approx(logprobs.tolist(), abs=2e-4)


@pytest.mark.parametrize(
    "architecture", [name for name in ARCHITECTURES if name in CAUSAL_LM_TYPES]
)
def test_supported_architecture_matches_generate(architecture, tmp_path):
    """The weights are saved in bfloat16, as most published ones are."""
    save_random_model(tmp_path, architecture).bfloat16().save_pretrained(tmp_path)
    assert_matches_generate(tmp_path)


def test_model_is_thread_safe(tmp_path):
    save_random_model(tmp_path).bfloat16().save_pretrained(tmp_path)
    engine = huggingface.load(str(tmp_path), precision="float32")

    def generate_text(number):
        ((trace,),) = engine.generate([Prompt(f"Number {number}")], Decoding(max_tokens=20))
        return trace.text

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(generate_text, range(9))) == list(map(generate_text, range(9)))


def test_float32_weights_are_not_packed(tmp_path):
    save_random_model(tmp_path)
    assert huggingface.load(str(tmp_path), precision="float32").prompt_lookup is None
    assert_matches_generate(tmp_path)


def test_unsupported_architecture_is_rejected_before_loading_weights(tmp_path):
    for architecture in set(CAUSAL_LM_TYPES) - set(ARCHITECTURES):
        (tmp_path / "config.json").write_text(f'{{"model_type": "{architecture}"}}')
        with pytest.raises(InputError, match=f"architecture {architecture}; serve it"):
            huggingface.load(str(tmp_path))


def test_recurrent_layers_are_rejected_in_supported_architecture(tmp_path):
    save_random_model(tmp_path, "lfm2", layer_types=["conv", "full_attention"] * 2)
    with pytest.raises(InputError, match=r"unsupported layers \['conv'\]"):
        huggingface.load(str(tmp_path))


LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama4_text", {"floor_scale": 40}),
        ("phi3", {"original_max_position_embeddings": 40, "rope_parameters": LONG_ROPE}),
    ],
)
def test_context_ends_before_length_dependent_scaling(architecture, settings, tmp_path):
    save_random_model(tmp_path, architecture, **settings)
    with pytest.raises(InputError, match="1 to 39 tokens"):
        huggingface.load(str(tmp_path)).generate([Prompt(SHARED_PREFIX)])
