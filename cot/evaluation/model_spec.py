"""The model to evaluate: a tiny one, one from Hugging Face, or one on a server."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

lazy import torch

import cot
from cot.core import StreamingModel
from cot.errors import InputError
from cot.methods.base import Method, Settings
from cot.methods.registry import DIRECT
from cot.places import Course
from cot.storage.files import hash_values
lazy from cot.models import huggingface
lazy from cot.models.server import ServerModel


class LoadedModel(NamedTuple):
    model: StreamingModel
    is_reasoning: bool
    weights_digest: str | None  # unknown for a server


def is_recipe_name(model: str) -> bool:
    return not model.startswith(("hf:", "openai:"))


@dataclass(frozen=True)
class ModelSpec:
    """Which model to load, and how.

    Args:
        model: A tiny model from `cot train --list`, hf:NAME_OR_DIRECTORY for a Hugging Face model,
            or openai:MODEL for a model on the server at --base-url.
        base_url: The address of an OpenAI-compatible server, such as http://localhost:8080/v1.
            Its key is read from OPENAI_API_KEY.
        thinking: Switch a reasoning model's thinking (default: the model's own default).
        precision: The dtype of a Hugging Face model; auto is bfloat16 if the hardware has it.
        device: Where the model runs: cpu, cuda or mps.
    """

    model: str
    _: KW_ONLY
    base_url: str | None = None
    thinking: Literal["on", "off"] | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.model.startswith("openai:") and not self.base_url:
            raise InputError("openai:NAME needs a --base-url, such as http://localhost:8080/v1")
        if self.base_url and not self.model.startswith("openai:"):
            raise InputError("--base-url is only for a model openai:NAME")
        if self.base_url and not self.base_url.startswith(("http://", "https://")):
            raise InputError("--base-url must start with http:// or https://")
        if self.thinking and is_recipe_name(self.model):
            raise InputError("--thinking is for a reasoning model; a tiny one needs a --method")

    def get_recipe_name(self, course: Course) -> str | None:
        if not is_recipe_name(self.model):
            return None
        if self.model not in course.load_recipes():
            raise InputError(
                f"a model is hf:NAME, openai:NAME or one of `cot train --list`, not {self.model!r}"
            )
        return self.model

    def load_model(
        self, methods: Sequence[Method], settings: Settings, course: Course
    ) -> LoadedModel:
        backend, _, name = self.model.partition(":")
        thinking = None if self.thinking is None else self.thinking == "on"
        if self.base_url:
            server = ServerModel(name, self.base_url, thinking=thinking)
            return _probe_server(server, name, methods, settings)
        if backend == "hf":
            engine = huggingface.load(name, self.device, self.precision, thinking)
            template = engine.tokenizer.tokenizer.chat_template
            digest = hash_values(_hash_weights(engine.network.model), template)
            return LoadedModel(engine, engine.tokenizer.thinking_enabled, digest)
        model = cot.load(self.model, device=self.device, course=course).model
        return LoadedModel(model, False, _hash_weights(model.network))


def _hash_weights(network: Any) -> str:
    """Round to bfloat16 first, so that the hash is the same in either precision."""
    hasher = hashlib.sha256()
    for weight in network.parameters():
        rounded = weight.detach().to("cpu", torch.bfloat16).contiguous()
        hasher.update(rounded.view(torch.int16).numpy().data)
    return hasher.hexdigest()[:16]


def _probe_server(
    server: ServerModel, name: str, methods: Sequence[Method], settings: Settings
) -> LoadedModel:
    """Check what the methods require, so that a rejection comes before any paid call."""
    needs_branching = any(method.needs_branching for method in methods)
    if needs_branching:
        server.require_branching()
    if settings.temperature not in (Settings.temperature, 1):
        server.require_temperature(settings.temperature)
    if DIRECT in methods:
        server.require_direct_answers()
    is_reasoning = server.is_reasoning_model()
    if is_reasoning and needs_branching:
        raise InputError("a server cannot branch within a thought; add --thinking off")
    if server.is_field_rejected("temperature"):
        print(f"{name} takes no temperature, so all its replies are samples", file=sys.stderr)
    return LoadedModel(server, is_reasoning, None)
