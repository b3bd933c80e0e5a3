"""Apply a Hugging Face model's chat template and tokenizer to a prompt.

A reasoning model's template may open the thought itself, and may have an `enable_thinking` flag.
Without a prefill, `thinking` sets that flag. A prefill that opens a thought continues as one. Any
other prefill starts the visible reply, so an empty thought is inserted before it.
"""

from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError
from tokenizers.decoders import DecodeStream

from cot.core import Prompt, Trace
from cot.errors import InputError
from cot.reasoning_tags import CLOSE_TAG, OPEN_TAG, TAG_PAIRS, TAG_PATTERN


class PretrainedTokenizer:
    """Adapts a Hugging Face tokenizer to the engine's `Tokenizer` protocol."""

    def __init__(self, tokenizer: Any, end_ids: Sequence[int], thinking: bool | None) -> None:
        self.tokenizer = tokenizer
        self.end_ids = end_ids
        # Some tokenizers strip the first token's leading space, so decoding starts with a dummy.
        self._dummy_ids = tokenizer.encode("a", add_special_tokens=False)

        template = str(tokenizer.chat_template)
        tags = [tag for tag, close in TAG_PAIRS.items() if tag in template or close in template]
        if thinking and not tags:  # an untagged thought could not be separated from the reply
            raise InputError("cannot enable thinking: the chat template has no reasoning tags")
        self._open_tag = tags[0] if tags else OPEN_TAG
        default, enabled, disabled = (self._render_turn("?", flag) for flag in (None, True, False))
        self.thinking_enabled = bool(tags) and (
            default == enabled if thinking is None else thinking
        )
        self.needs_empty_thought = bool(tags) and enabled == disabled  # the template has no flag
        self._opens_thought = self.thinking_enabled and self._has_open_thought(enabled)
        # Such a template may only strip thoughts from previous turns, so the model must be probed.
        self.needs_probe = self.needs_empty_thought and not self._has_open_thought(enabled)

    def _render_turn(self, text: str, thinking: bool | None) -> str:
        """Return the user's turn and the generation prompt, or `text` if there is no template."""
        if not self.tokenizer.chat_template:
            return text
        flags = {} if thinking is None else {"enable_thinking": thinking, "thinking": thinking}
        messages = [{"role": "user", "content": text}]
        try:
            turn: str = self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **flags
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template rejected the prompt: {error}") from None
        return turn

    def _has_open_thought(self, turn: str) -> bool:
        return turn.rstrip().endswith(self._open_tag)

    def render_prompt(self, prompt: Prompt) -> str:
        if not self.tokenizer.chat_template:
            return prompt.text + prompt.prefill
        open_tag, close_tag = self._open_tag, TAG_PAIRS[self._open_tag]
        prefill = prompt.prefill.lstrip()
        if TAG_PATTERN.match(prefill):  # translate the prefill's tags to the model's
            turn = self._render_turn(prompt.text, thinking=True)
            turn = turn.rpartition(open_tag)[0] if self._has_open_thought(turn) else turn
            return turn + prefill.replace(OPEN_TAG, open_tag).replace(CLOSE_TAG, close_tag)
        if self.thinking_enabled and not prefill:
            return self._render_turn(prompt.text, thinking=True)
        turn = self._render_turn(prompt.text, thinking=False)
        if self._has_open_thought(turn):
            turn += f"\n{close_tag}\n\n"
        elif self.needs_empty_thought and not turn.rstrip().endswith(close_tag):
            turn += f"{open_tag}\n\n{close_tag}\n\n"
        return turn + prefill

    def encode_prompt(self, prompt: Prompt) -> list[int]:
        is_base_model = not self.tokenizer.chat_template  # a template adds the special tokens
        text = self.render_prompt(prompt)
        return list(self.tokenizer.encode(text, add_special_tokens=is_base_model, verbose=False))

    def decode_pieces(self, ids: Sequence[int]) -> list[str]:
        """Return each token's text. A character that spans several tokens goes to the last one."""
        stream = DecodeStream(skip_special_tokens=False)
        backend = self.tokenizer.backend_tokenizer
        pieces = [stream.step(backend, token_id) or "" for token_id in [*self._dummy_ids, *ids]]
        return pieces[len(self._dummy_ids) :]

    def finalize_trace(self, trace: Trace, stops: Sequence[str]) -> Trace:
        """Prepend the template's opening tag, so that a truncated thought is not a reply."""
        if self._opens_thought and trace.tokens and not trace.prompt.prefill.strip():
            first, *rest = trace.tokens
            tag = f"{self._open_tag}\n"
            trace = trace._replace(text=tag + trace.text, tokens=[tag + first, *rest])
        return trace.truncate_outside_thought(stops)
