"""The `transformers` architectures that the engine supports, and their attention windows.

An architecture is listed only if the engine's output equals that of its own `generate`, on random
weights and past its sliding window. tests/test_architectures.py checks every one.
"""

from typing import Any

from torch import Tensor
from transformers import AutoConfig, PreTrainedConfig

from cot.errors import InputError

SERVER_HINT = "serve it, and use openai:MODEL"
ARCHITECTURES = """
    apertus apertus1p5_text arcee aria_text beam biogpt bitnet cohere cohere2 cohere2_moe ctrl cwm
    ergo ernie4_5 ernie4_5_moe exaone exaone4 exaone_moe flex_olmo fuyu gemma gemma3 gemma3_text
    gemma4_unified_text glm glm4 glm4_moe got_ocr2 gpt-sw3 gpt2 gpt_bigcode gpt_neox granite
    granitemoe granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe hy_v3 hyperclovax internlm3
    iquestcoder jais2 jetmoe kolibri1 laguna lfm2 llama llama4 llama4_text mellum minicpm5_moe
    minimax_m2 minimax_m3_vl_text ministral ministral3 mistral mixtral modernbert-decoder nanochat
    olmo olmo2 olmo3 olmoe opt param2moe persimmon phi phi3 phimoe qwen2 qwen2_moe qwen3 qwen3_moe
    sarvam_moe seed_oss smollm3 solar_open starcoder2
""".split()
_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}


def load_supported_config(name: str) -> dict[str, Any]:
    """Return the model's config.json. Raise InputError if the engine cannot run the model."""
    raw_config: dict[str, Any] = PreTrainedConfig.get_config_dict(name)[0]
    model_type = raw_config.get("model_type")
    if model_type is None:
        raise InputError(f"cannot load {name!r}: it has no config.json with a model_type")
    if model_type not in ARCHITECTURES:
        raise InputError(f"{name} has the unsupported architecture {model_type}; {SERVER_HINT}")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False).get_text_config()
    unsupported = set(getattr(config, "layer_types", None) or ()) - _LAYER_TYPES
    if getattr(config, "use_bidirectional_attention", None) in (True, "all"):
        unsupported.add("bidirectional attention")
    if unsupported:
        raise InputError(f"{name} has unsupported layers {sorted(unsupported)}; {SERVER_HINT}")
    return raw_config


def compute_window_starts(config: Any, layer: int, positions: Tensor) -> Tensor | None:
    """Return the first position that each of `positions` attends to, or None for full attention."""
    layer_type = "sliding_attention" if getattr(config, "sliding_window", None) else None
    if getattr(config, "layer_types", None):
        layer_type = config.layer_types[layer]
    if layer_type == "sliding_attention":
        return positions - int(config.sliding_window) + 1
    if layer_type == "chunked_attention":
        return positions - positions % int(config.attention_chunk_size)
    return None


def get_context_length(config: Any) -> int:
    limits = [getattr(config, "max_position_embeddings", None) or 2048]
    # Past these lengths, the logits depend on the length of the batch or of the model's own cache.
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        limits.append(rope["original_max_position_embeddings"])
    if getattr(config, "attn_temperature_tuning", False):
        limits.append(config.floor_scale)
    return int(min(limits))
