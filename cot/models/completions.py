"""Convert a server's chat completion to a `Trace`.

A server may return reasoning in a separate field. It is wrapped in tags, as a local model's is:

>>> message = {"reasoning_content": "2 + 2 = 4.", "content": "It is 4."}
>>> response = {"choices": [{"message": message}], "usage": {"completion_tokens": 12}}
>>> trace = Completion(response).to_trace(Prompt("What is 2 + 2?"))
>>> trace.thought, trace.visible, len(trace.tokens)
('2 + 2 = 4.', 'It is 4.', 11)
"""

import codecs
from collections.abc import Mapping
from math import exp, inf
from typing import Any

from cot.core import Prompt, StopReason, Trace
from cot.reasoning_tags import CLOSE_TAG, OPEN_TAG, TAG_PATTERN, is_thinking

LogprobEntry = Mapping[str, Any]  # for one token: "token", "bytes", "logprob", "top_logprobs"


class Completion:
    def __init__(self, response: Mapping[str, Any]) -> None:
        """Almost any field of `response` can be missing or null."""
        choice = response["choices"][0] or {}
        message = choice.get("message") or {}
        logprobs = choice.get("logprobs") or {}
        usage = response.get("usage") or {}
        details = usage.get("completion_tokens_details") or {}
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        self.thought = _join_parts(reasoning) or _join_parts(message.get("content"), "thinking")
        self.content = _join_parts(message.get("content")) or _join_parts(message.get("refusal"))
        self.stop: StopReason = "length" if choice.get("finish_reason") == "length" else "end"
        self.entries = (logprobs.get("reasoning_content") or []) + (logprobs.get("content") or [])
        self.prompt_tokens = usage.get("prompt_tokens") or 0
        self.completion_tokens = usage.get("completion_tokens") or 0  # including the end token
        self.reasoning_tokens = details.get("reasoning_tokens") or 0  # their text may be withheld

    def has_thought(self) -> bool:
        has_tags = TAG_PATTERN.search(self.content)
        return bool(self.thought.strip() or self.reasoning_tokens or has_tags)

    def to_trace(self, prompt: Prompt) -> Trace:
        thought = self._format_thought(is_open=is_thinking(prompt.prefill))
        text = thought + self.content
        tokens = self._align_tokens(thought)
        entries = self.entries[: len(tokens)]
        logprobs = [-inf if entry["logprob"] is None else entry["logprob"] for entry in entries]
        margins = [compute_margin(entry) for entry in entries]
        # Without log-probabilities only the token count is known. A trace excludes the end token.
        token_count = self.completion_tokens - (self.stop == "end")
        if not tokens and (text or token_count > 0):
            tokens = [text] + [""] * (token_count - 1)
        return Trace(prompt, text, tokens, logprobs, margins, self.stop, self.prompt_tokens)

    def _format_thought(self, is_open: bool) -> str:
        """Return the thought with its tags. A truncated thought has no closing tag."""
        if not self.thought and (not is_open or TAG_PATTERN.search(self.content)):
            return ""
        opening = "\n" if is_open else f"{OPEN_TAG}\n"
        is_truncated = self.stop == "length" and not self.content
        closing = "" if is_truncated else f"\n{CLOSE_TAG}\n"
        return opening + self.thought + closing

    def _align_tokens(self, thought: str) -> list[str]:
        """Return the text of each entry, or [] if the entries do not contain the content.

        The entries cover the thought, the content, and perhaps an end token or a stop sequence.
        The server removed the thought's tags, so all of `thought` is assigned to the first token.
        """
        decoder = codecs.getincrementaldecoder("utf-8")("replace")  # a character can span tokens
        encoded = [bytes(entry.get("bytes") or entry["token"].encode()) for entry in self.entries]
        pieces = list(map(decoder.decode, encoded))
        decoded = "".join(pieces)
        content = self.content.strip()
        start = decoded.rfind(content) if thought else decoded.find(content)
        if start < 0 or (self.thought and start == 0):
            return []
        end = start + len(content)

        tokens = []
        position = 0
        for piece in pieces:
            if position >= end and self.stop != "length":  # else even a partial character counts
                break
            tokens.append(piece[max(0, start - position) : max(0, end - position)])
            position += len(piece)
        if tokens:  # restore the thought and the stripped whitespace
            leading, _, trailing = self.content.partition(content) if content else ("", "", "")
            tokens[0] = thought + leading + tokens[0]
            tokens[-1] += trailing if content else self.content
        return tokens


def _join_parts(content: object, part_type: str = "text") -> str:
    """`content` is a string, or a list of parts such as {"type": "text", "text": "It is 4."}."""
    if isinstance(content, list):
        return "".join(_join_parts(part, part_type) for part in content)
    if isinstance(content, dict) and content.get("type", part_type) == part_type:
        return _join_parts(content.get(part_type))
    return content if isinstance(content, str) and part_type == "text" else ""


def sort_top_logprobs(entry: LogprobEntry) -> list[LogprobEntry]:
    """Sort by descending probability. JSON has no -inf, so some servers send null instead."""
    candidates = [top for top in entry.get("top_logprobs") or [] if top["logprob"] is not None]
    return sorted(candidates, key=lambda candidate: -candidate["logprob"])


def compute_margin(entry: LogprobEntry) -> float:
    """Return the highest probability at this token's position minus the second highest."""
    probabilities = [exp(candidate["logprob"]) for candidate in sort_top_logprobs(entry)]
    probabilities += [0.0, 0.0]  # the server may list fewer than two
    return float(probabilities[0] - probabilities[1])
