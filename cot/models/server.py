"""A model behind an OpenAI-compatible server, such as vLLM, llama.cpp, Ollama or OpenAI's API.

    model = ServerModel("smol", base_url="http://localhost:8080/v1")
    (traces,) = model.generate([Prompt("What is the capital of France?")], Decoding(max_tokens=8))

A prompt's prefill starts the assistant's message. If the server cannot continue that, the prefill
is appended to the user's message. The API key is read from OPENAI_API_KEY.
"""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cot.core import Decoding, Prompt, StreamingModel, Trace
from cot.errors import InputError, RequestRejectedError
from cot.models.completions import Completion, compute_margin, sort_top_logprobs
from cot.models.connection import Connection
from cot.reasoning_tags import TAG_PATTERN, is_open_tag, is_thinking, strip_tags

_MAX_STOP_COUNT = 4  # the API's limit; the others are applied to the response
# By default, servers truncate the distribution or penalise repetition. The engine does neither.
_NO_TRUNCATION = {"top_p": 1.0, "top_k": -1, "min_p": 0.0}
_NO_PENALTY = {"repetition_penalty": 1.0, "repeat_penalty": 1.0}  # vLLM's name, and llama.cpp's
# llama.cpp continues a final assistant message by default, but vLLM needs these fields.
_PREFILL_FIELDS = {"continue_final_message": True, "add_generation_prompt": False}
_PREFILL_INSTRUCTION = "Continue this text from where it stops. Write only the continuation.\n\n"

_PROBE = Prompt("What is 17 times 3? Reply with the number alone.")
_PREFILL_PROBE = _PROBE._replace(prefill=" The answer is")
_PROBE_MAX_TOKENS = 4_096  # enough to reach the closing tag, which may be a thought's only marker


class ServerModel(StreamingModel):
    def __init__(
        self, name: str, base_url: str, concurrency: int = 8, thinking: bool | None = None
    ) -> None:
        """`thinking` enables or disables a reasoning model's thought. None keeps the default."""
        self.name = name
        self.concurrency = concurrency
        self.thinking = thinking
        self._connection = Connection(base_url)
        self._requires_temperature = False  # if False, a rejected temperature is omitted
        # Inferred from the responses so far:
        self._has_seen_thought = False
        self._omits_open_tag = False  # True if the chat template opens the thought

    def is_field_rejected(self, field: str) -> bool:
        return field in self._connection.rejected_fields

    def is_reasoning_model(self) -> bool:
        """Send a probe request, and return whether the model thinks before it replies."""
        self._generate_trace(_PROBE, Decoding(max_tokens=_PROBE_MAX_TOKENS))
        if self.thinking and not self._has_seen_thought:
            if self._connection.rejected_fields >= {"reasoning_effort", "chat_template_kwargs"}:
                raise InputError(f"cannot enable thinking: {self.name} is not a reasoning model")
            print(f"thinking is enabled, but {self.name} did not think on a probe", file=sys.stderr)
        if self.thinking is None:
            return self._has_seen_thought or self._is_openai_reasoning_model()
        return self.thinking

    def require_direct_answers(self) -> None:
        """Raise InputError if the model always thinks, and detect an ignored prefill."""
        trace = self._generate_trace(_PREFILL_PROBE, Decoding(max_tokens=16))
        if trace.text[:1].isupper():  # the server ignored the prefill, and started a new reply
            self._connection.rejected_fields.update(_PREFILL_FIELDS)

    def require_temperature(self, temperature: float) -> None:
        self._requires_temperature = True
        self._request_completion(_PROBE, Decoding(temperature=temperature, max_tokens=16))

    def require_branching(self) -> None:
        """Raise InputError, without a billed request, if the server does not support prefills."""
        self._request_completion(_PREFILL_PROBE, Decoding(max_tokens=1, branch=True))

    def stream_traces(
        self, prompts: Sequence[Prompt], decoding: Decoding
    ) -> Iterator[tuple[int, int, Trace]]:
        """Send one request per sample, since few servers support `n`."""
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            branches = []
            if decoding.branch and prompts:
                self.require_branching()
                branches = list(pool.map(partial(self._start_branches, k=decoding.n), prompts))
            futures = {}
            for i, prompt in enumerate(prompts):
                for k in range(decoding.n):
                    seeded = replace(decoding, seed=hash((decoding.seed, i, k)) % 2**31)
                    if decoding.branch:
                        futures[pool.submit(self._extend_branch, branches[i][k], seeded)] = (i, k)
                    else:
                        futures[pool.submit(self._generate_trace, prompt, seeded)] = (i, k)
            for future in self._iterate_completed(list(futures)):
                i, k = futures[future]
                yield i, k, future.result().truncate_outside_thought(decoding.stop)
        finally:
            self._connection.cancelled.set()
            pool.shutdown(cancel_futures=True)
            self._connection.cancelled.clear()

    def _iterate_completed(self, futures: Sequence[Future[Trace]]) -> Iterator[Future[Trace]]:
        """Yield each successful future as it completes, then raise the first error, if any.

        An error cancels the pending requests. Those in flight are billed, so they are kept.
        """
        first_error = None
        for future in as_completed(futures):
            with suppress(CancelledError):
                if future.exception() is None:
                    yield future
                elif first_error is None:
                    first_error = future.exception()
                    self._connection.cancelled.set()
                    for pending in futures:
                        pending.cancel()
        if first_error:
            raise first_error

    def _generate_trace(self, prompt: Prompt, decoding: Decoding) -> Trace:
        sent_stops = bool(decoding.stop) and not self._has_seen_thought
        top_logprobs = 2 if decoding.logprobs else 0  # a margin needs the top two tokens
        completion = self._request_completion(prompt, decoding, top_logprobs)
        if prompt.prefill.strip():
            self._strip_prefill(completion, prompt)

        if completion.has_thought():
            # Outside the probe, tags alone are weak evidence, since any model can emit them.
            if completion.thought or completion.reasoning_tokens or prompt.text == _PROBE.text:
                self._check_thinking_allowed(prompt)
            self._has_seen_thought = True
            first_tag = TAG_PATTERN.search(completion.content)
            self._omits_open_tag |= first_tag is not None and not is_open_tag(first_tag)
            is_unfinished = not completion.content or is_thinking(completion.content)
            if sent_stops and is_unfinished and completion.stop == "end":
                return self._generate_trace(prompt, decoding)  # retry, now without stop sequences
        elif self._omits_open_tag and completion.stop == "length" and not _is_direct(prompt):
            completion.thought, completion.content = completion.content, ""
        return completion.to_trace(prompt)

    def _strip_prefill(self, completion: Completion, prompt: Prompt) -> None:
        if self._can_prefill(prompt) and not completion.content:
            # vLLM parses everything before </think> as reasoning, even after a prefill.
            completion.thought, completion.content = "", completion.thought
        content = completion.content.removeprefix(strip_tags(prompt.prefill))  # some echo it
        needs_space = _is_direct(prompt) and not self._can_prefill(prompt) and content[:1].strip()
        completion.content = f" {content}" if needs_space else content

    def _check_thinking_allowed(self, prompt: Prompt) -> None:
        if self.thinking is False:
            raise InputError(f"{self.name} always thinks; thinking cannot be disabled")
        if _is_direct(prompt) and not TAG_PATTERN.search(prompt.prefill):
            hint = "omit the method direct"
            raise InputError(f"{self.name} always thinks, so it cannot answer directly; {hint}")

    def _start_branches(self, prompt: Prompt, k: int) -> list[Trace]:
        """Return a one-token trace for each of the top `k` first tokens, most probable first."""
        completion = self._request_completion(prompt, Decoding(max_tokens=1), max(2, k))
        entry = completion.entries[0] if completion.entries else {}
        candidates = sort_top_logprobs(entry)[:k]
        if len(candidates) < k:
            raise InputError(
                f"this method needs the log-probabilities of {k} first tokens, "
                f"and the server returned {len(candidates)}"
            )
        if self._has_seen_thought or completion.has_thought() or TAG_PATTERN.search(entry["token"]):
            raise InputError("a server cannot branch within a thought; disable thinking")
        margins = [compute_margin(entry)]
        return [
            Trace(prompt, top["token"], [top["token"]], [top["logprob"]], margins, "length")
            for top in candidates
        ]

    def _extend_branch(self, first: Trace, decoding: Decoding) -> Trace:
        """The API cannot force a first token, so that token is appended to the prefill."""
        if decoding.max_tokens == 1:
            return first
        decoding = replace(decoding, max_tokens=decoding.max_tokens - 1, logprobs=True)
        rest = self._generate_trace(Prompt(first.prompt.text, first.reply), decoding)
        return rest._replace(
            prompt=first.prompt,
            text=first.text + rest.text,
            tokens=[*first.tokens, *rest.tokens],
            logprobs=[*first.logprobs, *rest.logprobs],
            margins=[*first.margins, *rest.margins],
        )

    def _request_completion(
        self, prompt: Prompt, decoding: Decoding, top_logprobs: int = 0
    ) -> Completion:
        """Repeat the request, without each rejected field, until the server accepts it."""
        while True:
            is_openai_reasoning = self._is_openai_reasoning_model()
            if decoding.branch and (is_openai_reasoning or not self._can_prefill(_PREFILL_PROBE)):
                raise InputError("this server supports no prefill, so cot-decoding cannot branch")
            if is_openai_reasoning and self.is_field_rejected("reasoning_effort"):
                self._check_thinking_allowed(prompt)
            if self._requires_temperature and self.is_field_rejected("temperature"):
                raise InputError(f"{self.name} takes no temperature; omit --temperature")
            fields = self._build_messages(prompt) | self._build_parameters(prompt, decoding)
            if top_logprobs:
                fields |= {"logprobs": True, "top_logprobs": top_logprobs}
            with suppress(RequestRejectedError):
                return Completion(self._connection.send_request(fields))

    def _is_openai_reasoning_model(self) -> bool:
        return self.is_field_rejected("max_tokens")  # only those models reject it

    def _can_prefill(self, prompt: Prompt) -> bool:
        return _is_direct(prompt) and not any(map(self.is_field_rejected, _PREFILL_FIELDS))

    def _build_messages(self, prompt: Prompt) -> dict[str, Any]:
        prefill = strip_tags(prompt.prefill)  # chat templates drop the text between the tags
        if self._can_prefill(prompt):
            user = {"role": "user", "content": prompt.text}
            assistant = {"role": "assistant", "content": prefill}
            return {"messages": [user, assistant], **_PREFILL_FIELDS}
        instruction = _PREFILL_INSTRUCTION if _is_direct(prompt) else ""
        text = f"{instruction}{prompt.text} {prefill}" if prefill else prompt.text
        return {"messages": [{"role": "user", "content": text}]}

    def _build_parameters(self, prompt: Prompt, decoding: Decoding) -> dict[str, Any]:
        limit = "max_completion_tokens" if self.is_field_rejected("max_tokens") else "max_tokens"
        fields = {"model": self.name, limit: decoding.max_tokens, "seed": decoding.seed}
        fields |= {"temperature": decoding.temperature, **_NO_TRUNCATION, **_NO_PENALTY}
        thinking = False if _is_direct(prompt) else self.thinking
        if thinking is not None:
            # Chat templates use either name for the flag. OpenAI and Ollama accept only an effort.
            fields["chat_template_kwargs"] = {"enable_thinking": thinking, "thinking": thinking}
            fields["reasoning_effort"] = "medium" if thinking else "none"
        if decoding.stop and (self._can_prefill(prompt) or not self._has_seen_thought):
            fields["stop"] = decoding.stop[:_MAX_STOP_COUNT]
        return fields


def _is_direct(prompt: Prompt) -> bool:
    """Return whether the prefill starts the visible reply, which rules out a further thought."""
    return bool(prompt.prefill.strip()) and not is_thinking(prompt.prefill)
