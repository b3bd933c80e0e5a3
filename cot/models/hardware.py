"""Devices, precisions, threads and the memory allocator."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from cot.errors import InputError


@cache
def tune_allocator() -> None:
    """Stop glibc from returning freed memory to the system and faulting it in at every step.

    It retains twice the size of the largest block freed so far, so free a large one.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


@contextmanager
def use_threads(thread_count: int | None) -> Iterator[None]:
    """Set torch's thread count inside the block. None keeps the current setting.

    Small matrices gain nothing from a second thread, which is very slow on a loaded machine.
    """
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count or previous_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def check_device(name: str) -> str:
    available = ["cpu"]
    if torch.cuda.is_available():
        available.append("cuda")
    if torch.backends.mps.is_available():
        available.append("mps")
    with suppress(RuntimeError):  # raised for an unknown device type
        if torch.device(name).type in available:
            return name
    raise InputError(f"device {name!r} is not available; torch can use: {', '.join(available)}")


def resolve_dtype(precision: str, device: str) -> torch.dtype:
    """`auto` selects bfloat16 if the hardware supports it. Emulation is far slower than float32."""
    if precision == "auto":
        precision = "bfloat16" if _supports_bfloat16(device) else "float32"
    if precision not in ("float32", "bfloat16"):
        raise InputError(f"precision must be auto, float32 or bfloat16, not {precision!r}")
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


def _supports_bfloat16(device: str) -> bool:
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)
