"""Faster linear layers for a pretrained model on a CPU.

Decoding is bound by memory bandwidth, and most weights are published in 16 bits. FBGEMM, which is
part of torch, stores them in float16 and computes in float32: half the reads, for the same result.
"""

from functools import partial
from typing import Any

import torch

_MAX_PARAMETER_COUNT = 10**9  # the packed copy takes two more bytes for each parameter


def can_pack_weights(model: Any, published_dtype: object) -> bool:
    return (
        published_dtype in ("bfloat16", "float16")
        and model.dtype == torch.float32
        and model.device.type == "cpu"
        and model.num_parameters() <= _MAX_PARAMETER_COUNT
        and torch.backends.quantized.engine in ("x86", "fbgemm")
    )


def pack_linear_layers(model: torch.nn.Module) -> None:
    linear = torch.ops.quantized.linear_dynamic_fp16
    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            packed = torch.ops.quantized.linear_prepack_fp16(layer.weight, layer.bias)
            vars(layer)["forward"] = partial(linear, W_prepack=packed)
