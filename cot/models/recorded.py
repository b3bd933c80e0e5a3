"""Models that replay outputs: a `Recording` of published ones, and a `TraceCache` on disk.

>>> prompt = Prompt("What is 2 + 2?")
>>> recording = Recording({prompt: ["It is 4.", "It is 5."]})

A cache wraps another model, and calls it only on a miss:

>>> cache = TraceCache(lambda: recording, Path(":memory:"), on_new_trace=lambda: print("miss"))
>>> cache.generate([prompt])[0][0].text
miss
'It is 4.'
>>> cache.generate([prompt])[0][0].text
'It is 4.'
>>> cache.close()
"""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cot.core import Decoding, Prompt, StreamingModel, Trace
from cot.errors import CorruptFileError, InputError
from cot.storage.files import hash_values
from cot.storage.migrations import FORMAT_VERSION, check_format

# With a write-ahead log (WAL), committing each trace separately is cheap.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS traces (call TEXT, k INTEGER, trace TEXT, PRIMARY KEY (call, k));
"""


@dataclass
class Recording(StreamingModel):
    """Replays the completions of each prompt, without tokens or log-probabilities."""

    completions: Mapping[Prompt, Sequence[str]]

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        if decoding.branch:
            raise InputError("branching needs log-probabilities, and a recording has none")
        for i, prompt in enumerate(prompts):
            texts = self.completions.get(prompt, [])
            if len(texts) < decoding.n:
                raise InputError(
                    f"{prompt.text[-60:]!r} has {len(texts)} recorded completions, not {decoding.n}"
                )
            for k, text in enumerate(texts[: decoding.n]):
                tokens = [text] if text else []  # the whole text counts as one token
                trace = Trace(prompt, text, tokens, logprobs=[], margins=[], stop="end")
                yield i, k, trace.truncate_outside_thought(decoding.stop)


class TraceCache(StreamingModel):
    """Saves each trace of a model as it ends, so that an interrupted run resumes.

    A row holds sample k of a call, which is a prompt with its decoding settings.
    """

    def __init__(
        self,
        load_model: Callable[[], StreamingModel],  # called only on a cache miss
        path: Path,
        on_new_trace: Callable[[], object] = lambda: None,
    ) -> None:
        self.load_model = load_model
        self._on_new_trace = on_new_trace
        self._database = sqlite3.connect(path, isolation_level=None)  # autocommit
        try:
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            (integrity,) = self._database.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            integrity = str(error)
        if integrity != "ok":  # never rebuilt automatically, since its traces cost time or money
            self._database.close()
            hint = "restore it from a backup, or delete it to regenerate every reply"
            raise CorruptFileError(f"{path} cannot be read ({integrity}); {hint}")
        if version:  # a new file has version 0
            check_format(path, version)
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM traces LIMIT 1").fetchone() is None

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        keys = compute_call_keys(prompts, decoding)
        batches = defaultdict(list)  # prompts that lack the same samples form one batch
        for i, prompt in enumerate(prompts):
            cached = self.read_traces(keys[i], prompt, decoding.n)
            for k, trace in cached.items():
                yield i, k, trace
            missing = tuple(k for k in range(decoding.n) if k not in cached)
            if missing:
                batches[missing].append(i)

        for missing, indices in batches.items():
            # Branch k starts with the token of rank k, so all branches must be requested together.
            requested = range(decoding.n) if decoding.branch else missing
            # With the caller's seed, a resumed run would repeat the cached samples.
            seed = int(hash_values(missing, [keys[i] for i in indices]), 16)
            request = replace(decoding, n=len(requested), seed=seed)
            batch = [prompts[i] for i in indices]
            for batch_index, sample_index, trace in self.load_model().stream_traces(batch, request):
                i, k = indices[batch_index], requested[sample_index]
                if k in missing:
                    row = (keys[i], k, json.dumps(trace[1:]))  # all fields but the prompt
                    self._database.execute("INSERT OR REPLACE INTO traces VALUES (?, ?, ?)", row)
                    self._on_new_trace()
                    yield i, k, trace

    def read_traces(self, call_key: str, prompt: Prompt, sample_count: int) -> dict[int, Trace]:
        """Return the call's cached traces whose index is below `sample_count`."""
        query = "SELECT k, trace FROM traces WHERE call = ? AND k < ?"
        rows = self._database.execute(query, (call_key, sample_count))
        return {k: Trace(prompt, *json.loads(fields)) for k, fields in rows}


def compute_call_keys(prompts: Sequence[Prompt], decoding: Decoding) -> list[str]:
    """Return for each prompt a hash of everything that determines its samples."""
    temperature = decoding.temperature
    settings = (temperature, decoding.branch, decoding.max_tokens, decoding.stop, decoding.logprobs)
    occurrences: Counter[Prompt] = Counter()
    keys = []
    for prompt in prompts:
        occurrences[prompt] += 1
        # A repeated prompt gets independent samples. A greedy key has the temperature, 0, instead.
        draw = (decoding.seed, occurrences[prompt]) if temperature > 0 else temperature
        keys.append(hash_values(prompt.text, prompt.prefill, *settings, draw))
    return keys
