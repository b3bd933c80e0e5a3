"""Batched generation with a KV cache. The output equals that of `cot.generate`.

>>> import cot
>>> engine = cot.load("two-hop").model
>>> (traces,) = engine.generate([Prompt("Ada birthplace =")], Decoding(n=3, temperature=0.5))
>>> [trace.text for trace in traces]
[' Hamburg', ' Hamburg', ' Hamburg']

Besides caching keys and values, the engine has four optimisations:

- A long prefix that all prompts share, such as few-shot examples, is computed and stored once.
- Samples of one prompt share a cache row until they diverge. Then the row is forked.
- A sequence leaves the batch as soon as it ends.
- For many short samples of a small model, two batches are decoded at once on two cores.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cot.core import Decoding, Prompt, StreamingModel, Trace
from cot.errors import InputError
from cot.generate import sample
from cot.models.hardware import tune_allocator, use_threads
from cot.models.kv_cache import IntArray, KVCache, compute_capacity
from cot.models.prompt_lookup import PromptLookup
from cot.models.sequences import BatchState, FloatArray, Request, Tokenizer
from cot.positions import Attend
from cot.transformer import Transformer
from cot.vocabulary import Vocabulary

_MIN_PREFIX_LENGTH = 32  # a shorter prefix is cheaper to copy into every row
# Many short samples share rows and end early, so a parallel batch can hold several blocks.
_MIN_PARALLEL_SAMPLES = 16
_MAX_PARALLEL_LENGTH = 128  # tokens
_BLOCKS_PER_PARALLEL_BATCH = 3


class Network(Protocol):
    """The call signature of `Transformer`."""

    window: int

    def __call__(
        self, tokens: Tensor, positions: Tensor, attend: Attend, logit_indices: Tensor
    ) -> Tensor: ...


@dataclass(eq=False)
class Engine[NetworkT: Network, TokenizerT: Tokenizer](StreamingModel):
    """A `Model` whose weights are in this process."""

    network: NetworkT
    tokenizer: TokenizerT
    device: str = "cpu"
    cache_tokens: int = 100_000  # determines the batch size, and so bounds memory
    threads: int | None = 1  # None keeps torch's setting
    prompt_lookup: PromptLookup | None = None  # used for a batch of one sequence

    def __post_init__(self) -> None:
        tune_allocator()

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        """Prefill the shared prefix, then decode in batches that fit the cache."""
        if not prompts:
            return
        encoded = [self.encode(prompt) for prompt in prompts]
        is_single_sequence = len(prompts) == decoding.n == 1
        prefix_length = 0 if is_single_sequence else self.get_shared_prefix_length(encoded)
        requests = [
            Request(prompt, tuple(ids[prefix_length:]), len(ids))
            for prompt, ids in zip(prompts, encoded, strict=True)
        ]
        # A job is sample k of prompt i. Sorting by length reduces padding.
        order = sorted(range(len(prompts)), key=lambda i: len(encoded[i]))
        jobs = [(i, k) for i in order for k in range(decoding.n)]
        max_length = min(max(map(len, encoded)) + decoding.max_tokens, self.network.window)
        row_length = max_length - prefix_length
        # A block is the number of jobs that fit in the cache even if they share no rows.
        block_size = max(1, self.cache_tokens // compute_capacity(row_length))
        has_idle_core = self.device == "cpu" and self.threads == 1 and torch.get_num_threads() > 1
        has_many_samples = decoding.n >= _MIN_PARALLEL_SAMPLES
        is_parallel = has_idle_core and has_many_samples and row_length <= _MAX_PARALLEL_LENGTH
        batch_size = _BLOCKS_PER_PARALLEL_BATCH * block_size if is_parallel else block_size
        prefix = KVCache()

        def run_batch(start: int) -> Iterator[tuple[int, int, Trace]]:
            prompt_indices, sample_indices = zip(*jobs[start : start + batch_size], strict=True)
            batch = [requests[i] for i in prompt_indices]
            uniforms = _draw_uniforms(decoding.seed, range(start, start + len(batch)), block_size)
            traces = self._decode_batch(batch, sample_indices, prefix, decoding, uniforms)
            with torch.inference_mode():  # the mode is thread-local
                for job, trace in traces:
                    yield prompt_indices[job], sample_indices[job], trace

        with torch.inference_mode(), use_threads(self.threads):
            if prefix_length:
                self.prefill([encoded[0][:prefix_length]], prefix)
            batches = map(run_batch, range(0, len(jobs), batch_size))
            if is_parallel and len(jobs) > batch_size:
                with ThreadPoolExecutor(2) as pool:
                    yield from chain.from_iterable(pool.map(list, batches))
            else:
                yield from chain.from_iterable(batches)

    def _decode_batch(
        self,
        requests: Sequence[Request],
        sample_indices: Sequence[int],
        prefix: KVCache,
        decoding: Decoding,
        uniforms: Iterator[FloatArray],
    ) -> Iterator[tuple[int, Trace]]:
        """Yield each request's index and trace as soon as its sequence ends."""
        sequences = self.create_batch_state(requests, decoding, self.network.window - prefix.length)
        cache = KVCache(prefix)

        def sample_tokens(logits: Tensor, rows: IntArray) -> IntArray:
            # Finished sequences still consume their random numbers. Otherwise one token that
            # another processor rounds differently would change every other sample of the batch.
            draws = next(uniforms)[sequences.running]
            sequence_logits = logits[self._to_tensor(rows)]
            return sample(sequence_logits, decoding.temperature, draws).numpy(force=True)

        # `rows` maps each running sequence to its row of the cache and of the logits.
        prompt_rows: dict[tuple[int, ...], int] = {}
        rows = np.array([prompt_rows.setdefault(ids, len(prompt_rows)) for _, ids, _ in requests])
        lookup = self.prompt_lookup if len(requests) == 1 and not prefix.length else None
        if lookup:
            logits = lookup.prefill_prompt(requests[0].ids)
        else:
            logits = self.prefill(list(prompt_rows), cache)
        if decoding.branch:
            tokens = _select_by_rank(logits[self._to_tensor(rows)], self._to_tensor(sample_indices))
        else:
            tokens = sample_tokens(logits, rows)

        members = None  # one representative sequence for each row
        while True:
            sequences.append_tokens(tokens, *_score_tokens(logits, rows, tokens))
            branches = rows * logits.shape[1] + tokens  # equal for sequences that are identical
            done = sequences.find_finished(branches)
            if done.any():
                yield from sequences.pop_finished(done, branches)
                if done.all():
                    return
            if members is None or done.any() or len(members) < len(rows):  # else no row can change
                rows, members = cache.fork_rows(rows[~done], branches[~done])
            next_tokens = sequences.next_tokens[members, None]
            slots = sequences.slots[members, None]
            if lookup:
                logits = lookup.compute_next_logits(next_tokens.item())
            else:
                logits = self.forward(next_tokens, slots, cache, np.arange(len(members)))
            tokens = sample_tokens(logits, rows)

    def create_batch_state(
        self, requests: Sequence[Request], decoding: Decoding, window: int
    ) -> BatchState:
        return BatchState(requests, self.tokenizer, decoding, window)

    def get_shared_prefix_length(self, prompts: Sequence[list[int]]) -> int:
        """Return the number of leading tokens to prefill once for all of `prompts`."""
        first, last = min(prompts), max(prompts)  # their common prefix is common to all prompts
        limit = min(map(len, prompts)) - 1  # each prompt keeps one token, which yields its logits
        length = next((i for i in range(limit) if first[i] != last[i]), limit)
        return length if length >= _MIN_PREFIX_LENGTH else 0

    def encode(self, prompt: Prompt) -> list[int]:
        ids = self.tokenizer.encode_prompt(prompt)
        limit = self.network.window - 1
        if not 1 <= len(ids) <= limit:
            raise InputError(f"this model accepts prompts of 1 to {limit} tokens, not {len(ids)}")
        return ids

    def prefill(self, prompts: Sequence[Sequence[int]], cache: KVCache) -> Tensor:
        """Fill `cache` with `prompts`, and return the logits at each prompt's last token."""
        width = max(map(len, prompts))
        padded = np.array([[*ids, *[0] * (width - len(ids))] for ids in prompts])
        slots = np.tile(np.arange(width), (len(prompts), 1))
        last_indices = [row * width + len(ids) - 1 for row, ids in enumerate(prompts)]
        return self.forward(padded, slots, cache, logit_indices=last_indices)

    def forward(
        self, tokens: IntArray, slots: IntArray, cache: KVCache, logit_indices: ArrayLike
    ) -> Tensor:
        """Cache `tokens` [B, T] at `slots`, and return the logits at the flat `logit_indices`."""
        positions = self._to_tensor(cache.prefix_length + slots)
        attend = cache.make_slot_attention(self._to_tensor(slots))
        indices = self._to_tensor(logit_indices)
        return self.network(self._to_tensor(tokens), positions, attend, indices)

    def _to_tensor(self, integers: ArrayLike) -> Tensor:
        return torch.from_numpy(np.asarray(integers, np.int64)).to(self.device)


TransformerEngine = Engine[Transformer, Vocabulary]


def _draw_uniforms(seed: int, jobs: range, block_size: int) -> Iterator[FloatArray]:
    """Yield one number in [0, 1) per job at each step.

    Each block of jobs has its own generator, so merging blocks into a batch changes no sample.
    """
    blocks = [jobs[i : i + block_size] for i in range(0, len(jobs), block_size)]
    rngs = {block: np.random.default_rng([seed, block.start]) for block in blocks}
    while True:
        yield np.concatenate([rng.random(len(block), np.float32) for block, rng in rngs.items()])


def _select_by_rank(logits: Tensor, ranks: Tensor) -> IntArray:
    """Return the token of rank `ranks[i]` in row i. Rank 0 is the most probable token."""
    k, vocab_size = int(ranks.max()) + 1, logits.shape[-1]
    if k > vocab_size:
        raise InputError(f"cannot branch into {k} first tokens: the vocabulary has {vocab_size}")
    return logits.topk(k).indices.gather(1, ranks[:, None])[:, 0].numpy(force=True)


def _score_tokens(
    logits: Tensor, rows: IntArray, tokens: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each token's log-probability in its row, and that row's top-two probability margin."""
    logprobs = logits.log_softmax(dim=-1).float()
    token_logprobs = logprobs[rows, tokens]
    first, argmax = logprobs.max(dim=-1, keepdim=True)
    second = logprobs.scatter_(1, argmax, -torch.inf).amax(dim=-1)  # far faster than topk(2)
    margins = first[:, 0].exp() - second.exp()
    return token_logprobs.numpy(force=True), margins.numpy(force=True)[rows]
