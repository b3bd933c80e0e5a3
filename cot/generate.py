"""The generation loop: run the model, sample a token, append it, and repeat.

>>> import cot
>>> model = cot.load("two-hop").model
>>> generate(model.network, model.tokenizer, "Ada birthplace mascot <think>")
'Hamburg mascot = dog'

This loop recomputes the whole sequence for every token. The claims use `cot.models.engine`, which
adds batching and a KV cache, and is tested against this loop.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cot.errors import InputError
from cot.transformer import Transformer
from cot.vocabulary import END_ID, Vocabulary


@torch.no_grad()
def generate(
    network: Transformer, vocabulary: Vocabulary, prompt: str, temperature: float = 0, seed: int = 0
) -> str:
    """Continue the prompt until the model emits the end token or fills its context window."""
    tokens = vocabulary.encode(prompt)
    prompt_length = len(tokens)
    if not 0 < prompt_length < network.window:
        raise InputError(f"prompt must have 1 to {network.window - 1} tokens, not {prompt_length}")
    if temperature < 0:
        raise InputError(f"temperature must be at least 0, not {temperature}")

    rng = np.random.default_rng(seed)  # for another sample, pass another seed
    while len(tokens) < network.window:
        logits = network(torch.tensor([tokens], device=network.lm_head.weight.device))  # [1, T, V]
        next_token = int(sample(logits[:, -1], temperature, rng.random(1, np.float32)))
        if next_token == END_ID:
            break
        tokens.append(next_token)
    return vocabulary.decode(tokens[prompt_length:])


def sample(logits: Tensor, temperature: float, draws: NDArray[np.float32]) -> Tensor:
    """Sample from softmax(logits / temperature) in each row [B, V], by its draw from [0, 1)."""
    if temperature == 0:  # greedy decoding
        return logits.argmax(dim=-1)
    logits = logits - logits.amax(dim=-1, keepdim=True)  # so that exp cannot overflow
    weights = (logits / max(temperature, 1e-30)).exp_()
    # Inverse CDF sampling: select the first index whose cumulative weight reaches uniform * total.
    cumulative = weights.cumsum_(dim=-1)
    uniform = 1 - draws[:, None]  # in (0, 1], so a token of weight 0 is never selected
    thresholds = torch.from_numpy(uniform).to(logits.device) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, thresholds)[:, 0]
