"""The transformer and its position encodings, with torch's encoder layer as the oracle."""

import pytest
import torch
from torch import nn

from cot.errors import InputError
from cot.positions import compute_frequencies, with_recency
from cot.transformer import ModelConfig, Transformer, make_causal_mask

TOKENS = torch.tensor([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])


def create_random_network(**changes):
    network = Transformer(ModelConfig(width=16, **changes), vocab_size=10)
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.data = 0.3 * torch.randn(weight.shape, generator=generator)
    return network


def test_block_matches_torch_encoder_layer():
    network = create_random_network()
    activations = network.activations(TOKENS)
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    x = network.token_embedding(TOKENS) + network.position_embedding.weight[:5]
    for layer, block in enumerate(network.blocks):
        reference = nn.TransformerEncoderLayer(
            16, 2, 64, dropout=0, batch_first=True, norm_first=True, bias=False
        )
        reference.self_attn.in_proj_weight = block.attention.qkv.weight
        reference.self_attn.out_proj.weight = block.attention.out.weight
        reference.linear1.weight = block.mlp.up.weight
        reference.linear2.weight = block.mlp.down.weight
        y = reference.norm1(x)
        _, weights = reference.self_attn(y, y, y, attn_mask=mask, average_attn_weights=False)
        x = reference(x, mask)
        torch.testing.assert_close(activations.attention[layer], weights)
        torch.testing.assert_close(activations.hidden_states[layer], x)
    torch.testing.assert_close(network(TOKENS), activations.logits)
    assert activations.logits.shape == (2, 5, 10)


@pytest.mark.parametrize("positions", ["learned", "rotary", "recency"])
def test_attention_is_causal_and_fused_kernel_matches(positions):
    network = create_random_network(positions=positions, window=64)
    tokens = TOKENS.repeat(1, 12)  # long enough for the fused kernel
    torch.testing.assert_close(network(tokens)[:, :5], network(TOKENS), atol=1e-4, rtol=0)


def test_forward_hook_runs_on_every_module_and_can_replace_output():
    network = create_random_network()
    hooked_modules = []
    modules = [module for module in network.modules() if module is not network.blocks]
    for module in modules:
        module.register_forward_hook(lambda module, inputs, output: hooked_modules.append(module))
    before = network(TOKENS)
    assert set(hooked_modules) == set(modules)
    network.blocks[0].mlp.register_forward_hook(lambda module, inputs, output: 0 * output)
    assert not torch.allclose(network(TOKENS), before)


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("Ada home", "TrainedModel.encode"),
        (TOKENS[0], r"\[B, T\]"),
        (TOKENS.repeat(1, 4), "window is 16"),
    ],
)
def test_invalid_tokens_raise_input_error(tokens, message):
    with pytest.raises(InputError, match=message):
        create_random_network()(tokens)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({name: 0}, "at least 1") for name in ("layers", "width", "heads", "window")),
        ({"positions": "absolute"}, "must be learned, .*positions='absolute'"),
        ({"width": 7}, "multiple of 2"),
        ({"width": 6, "positions": "rotary"}, "multiple of 4"),
        ({"width": 6, "positions": "nearby"}, "multiple of 4"),
    ],
)
def test_invalid_config_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        ModelConfig(**settings)


def test_minimal_config_accepts_full_window():
    network = Transformer(ModelConfig(layers=1, width=1, heads=1, window=1), vocab_size=3)
    assert network(torch.tensor([[2]])).shape == (1, 1, 3)


@pytest.mark.parametrize("positions", ["learned", "rotary", "recency", "nearby"])
def test_tensors_keep_model_device_and_dtype(positions, monkeypatch):
    """The "meta" device computes nothing, but rejects an operand that is on the CPU."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # it has no autocast
    network = create_random_network(positions=positions).to("meta", torch.bfloat16)
    calls = []

    def record_call(layer, q, k, v):
        calls.append((layer, {(x.device.type, x.dtype) for x in (q, k, v)}))
        return v

    network(TOKENS.to("meta"), attend=record_call)
    assert calls == [(layer, {("meta", torch.bfloat16)}) for layer in (0, 1)]
    assert make_causal_mask(TOKENS.to("meta")).is_meta and network(TOKENS.to("meta")).is_meta


def test_rotary_frequencies_and_recency_slopes():
    assert compute_frequencies(6, "cpu").tolist() == pytest.approx([1, 0.1, 0.01], rel=1e-5)
    zeros = torch.zeros(1, 6, 1, 4)
    attend = with_recency(lambda layer, q, k, v: q @ k.mT / 2, torch.tensor([[8]]), 6, 4)
    assert attend(0, zeros, zeros, zeros).flatten().tolist() == [8, 4, 2, 0, 0, 0]
