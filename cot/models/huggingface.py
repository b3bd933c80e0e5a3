"""Run a pretrained Hugging Face model in the engine.

    model = load("HuggingFaceTB/SmolLM2-135M-Instruct")
    (traces,) = model.generate([Prompt("What is the capital of France?")], Decoding(max_tokens=8))

`transformers` supplies the layers and the tokenizer. Only attention is replaced, to use `KVCache`.
"""

from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from torch import Tensor
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.models import architectures
from cot.models.architectures import SERVER_HINT
from cot.models.chat import PretrainedTokenizer
from cot.models.engine import Engine
from cot.models.fp16_linear import can_pack_weights, pack_linear_layers
from cot.models.hardware import check_device, resolve_dtype
from cot.models.kv_cache import KVCache
from cot.models.prompt_lookup import PromptLookup
from cot.reasoning_tags import TAG_PATTERN

_MAX_CACHE_BYTES = 750 * 2**20
_MAX_CACHE_TOKENS = 30_000


def _attend_with_cache(
    module: Any, q: Tensor, k: Tensor, v: Tensor, _mask: object, **options: Any
) -> tuple[Tensor, None]:
    """Replaces each layer's attention function. `options["attend"]` applies its own mask."""
    if options.get("softcap") or options.get("s_aux") is not None:
        raise InputError(f"this model has soft-capped attention or attention sinks; {SERVER_HINT}")
    # `attend` scales the scores by 1 / sqrt(D), so any other factor is folded into the queries.
    head_dim = q.shape[-1]
    scaling = options.get("scaling")
    if scaling and scaling != head_dim**-0.5:
        q = q * (scaling * head_dim**0.5)
    output = options["attend"](module.layer_idx, q, k, v)  # [B, H, T, D]
    return output.transpose(1, 2).contiguous(), None  # [B, T, H, D], and no attention weights


AttentionInterface.register("cot", _attend_with_cache)


class PretrainedNetwork:
    """Adapts a Hugging Face model to the engine's `Network` protocol."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.config = model.config.get_text_config()
        self.window = architectures.get_context_length(self.config)
        self._lock = Lock()  # one thread's hook must not run in another thread's call
        model.set_attn_implementation("cot")

    def __call__(
        self,
        tokens: Tensor,
        positions: Tensor,
        attend: Callable[..., Tensor],
        logit_indices: Tensor,
    ) -> Tensor:
        def attend_locally(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            window_starts = architectures.compute_window_starts(self.config, layer, positions)
            return attend(layer, q, k, v, window_starts)

        # Logits over a large vocabulary are expensive, so the head gets only `logit_indices`.
        def select_tokens(_head: object, inputs: tuple[Tensor, ...]) -> Tensor:
            hidden = inputs[0].flatten(0, 1)  # [B * T, C]
            return hidden[None, logit_indices]

        head = self.model.get_output_embeddings()
        with self._lock, head.register_forward_pre_hook(select_tokens):
            output = self.model(
                input_ids=tokens, position_ids=positions, use_cache=False, attend=attend_locally
            )
        logits: Tensor = output.logits[0]
        return logits.float()


PretrainedEngine = Engine[PretrainedNetwork, PretrainedTokenizer]


@torch.inference_mode()
def load(
    name: str, device: str = "cpu", precision: str = "auto", thinking: bool | None = None
) -> PretrainedEngine:
    """Load a causal language model by its name on the Hugging Face Hub, or from a directory.

    `thinking` enables or disables a reasoning model's thought. None keeps the model's default.
    """
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise InputError(f"the model directory {name} does not exist")
    dtype = resolve_dtype(precision, check_device(device))
    try:
        config = architectures.load_supported_config(name)  # fail before downloading the weights
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    except InputError:
        raise
    except (OSError, ValueError, StrictDataclassError, SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"cannot load {name!r} as a causal language model: {reason}") from error

    model.to(device).eval()
    model_end_ids = np.ravel(model.generation_config.eos_token_id).tolist()  # one id, or a list
    end_ids = sorted({tokenizer.eos_token_id, *model_end_ids} - {None})
    chat_tokenizer = PretrainedTokenizer(tokenizer, end_ids, thinking)

    # A supported architecture can have unsupported settings, so compute reference logits first.
    probe_ids = tokenizer.encode("One, two, three, four. Red, green,")
    expected = model(input_ids=torch.tensor([probe_ids], device=device)).logits[0, -1].float()
    engine = Engine(PretrainedNetwork(model), chat_tokenizer, device, threads=None)
    if can_pack_weights(model, published_dtype=config.get("dtype") or config.get("torch_dtype")):
        pack_linear_layers(model)  # which also makes a few draft tokens almost free
        engine.prompt_lookup = PromptLookup(engine.forward, engine.network.window)
    cache = _verify_cached_logits(name, engine, probe_ids, expected)
    bytes_per_token = sum(layer[:, :, :, 0].nbytes for layer in cache.layers.values())
    engine.cache_tokens = min(_MAX_CACHE_TOKENS, _MAX_CACHE_BYTES // bytes_per_token)
    if chat_tokenizer.needs_probe:
        _probe_reasoning(engine)
        if thinking and not chat_tokenizer.thinking_enabled:
            raise InputError(f"cannot enable thinking: {name} is not a reasoning model")
    return engine


def _verify_cached_logits(
    name: str, engine: PretrainedEngine, ids: list[int], expected: Tensor
) -> KVCache:
    """Compare the logits of a cached step on `ids[-1]` with `expected`, and return the cache."""
    unsupported = InputError(f"{name} has layers that the engine cannot cache; {SERVER_HINT}")
    cache = KVCache()
    try:
        engine.prefill([ids[:-1]], cache)
        last_slot = np.array([[len(ids) - 1]])
        logits = engine.forward(np.array([ids[-1:]]), last_slot, cache, logit_indices=[0])
    except (RuntimeError, LookupError, TypeError, AttributeError) as error:
        raise unsupported from error
    tolerance = 0.25 if engine.network.model.dtype == torch.bfloat16 else 0.01
    logits_differ = (logits[0] - expected).std() > tolerance * expected.std()
    if logits_differ or len(cache.layers) != engine.network.config.num_hidden_layers:
        raise unsupported
    return cache


def _probe_reasoning(engine: PretrainedEngine) -> None:
    """Disable the tokenizer's handling of thoughts, unless the model opens one on a test prompt."""
    tokenizer = engine.tokenizer
    is_enabled = tokenizer.thinking_enabled
    tokenizer.thinking_enabled = True  # so that no empty thought is inserted
    ((trace,),) = engine.generate([Prompt("What is 17 times 3?")], Decoding(max_tokens=12))
    has_thought = bool(TAG_PATTERN.search(trace.text))
    tokenizer.thinking_enabled = is_enabled and has_thought
    tokenizer.needs_empty_thought = has_thought
