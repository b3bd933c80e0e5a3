"""PENCIL's reduction rule: C [CALL] T [SEP] A [RETURN] -> C A.

When the model generates [RETURN], its thoughts T are erased. The context C and the answer A remain:

>>> reduce("2+3*4 [CALL] 3*4 is 4+4+4 [SEP] 12 [RETURN] so 14".split())
['2+3*4', '12', 'so', '14']
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cot.errors import InputError

CALL = "[CALL]"
SEP = "[SEP]"
RETURN = "[RETURN]"


class Erasure(NamedTuple):
    """The context becomes `context[:prefix_length] + suffix`."""

    prefix_length: int
    suffix: Sequence[str]


# Called with (context, prompt_length) after each new token. It returns None to erase nothing.
Rule = Callable[[Sequence[str], int], Erasure | None]


def find_pencil_erasure(context: Sequence[str], prompt_length: int = 0) -> Erasure | None:
    """At a [RETURN], the prefix is C and the suffix is A. A tail call's A starts with [CALL]."""
    if context[-1] != RETURN:
        return None
    sep_index = _find_last_index(SEP, context, end=len(context) - 1)
    call_index = _find_last_index(CALL, context, end=sep_index)
    return Erasure(prefix_length=call_index, suffix=context[sep_index + 1 : -1])


def _find_last_index(token: str, context: Sequence[str], end: int) -> int:
    for index in range(end - 1, -1, -1):
        if context[index] == token:
            return index
    raise InputError(f"a {RETURN} has no matching {token}")


def make_sliding_window_rule(window: int) -> Rule:
    """The plain chain's rule: a full window keeps the prompt and the later half of the rest."""

    def find_erasure(context: Sequence[str], prompt_length: int) -> Erasure | None:
        if len(context) < window - 1:
            return None
        midpoint = (window + prompt_length) // 2
        return Erasure(prefix_length=prompt_length, suffix=context[midpoint:])

    return find_erasure


class Context:
    """The tokens that the model can attend to, with `rule` applied after each new token."""

    def __init__(self, prompt: Sequence[str], rule: Rule) -> None:
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.rule = rule

    def append(self, token: str) -> tuple[int, Sequence[str]]:
        """Return the length of the prefix that stays in the KV cache, and the tokens after it."""
        self.tokens.append(token)
        erasure = self.rule(self.tokens, self.prompt_length)
        if erasure is None:
            return len(self.tokens) - 1, (token,)
        self.tokens[erasure.prefix_length :] = erasure.suffix
        # After an empty suffix, the last token is encoded again to produce the next logits.
        cached_length = min(erasure.prefix_length, len(self.tokens) - 1)
        return cached_length, self.tokens[cached_length:]


def iterate_contexts(tokens: Iterable[str]) -> Iterator[list[str]]:
    """Yield the context after each token. To avoid copies, it is one list, mutated in place."""
    context: list[str] = []
    for position, token in enumerate(tokens):
        context.append(token)
        if token == RETURN:
            try:
                erasure = find_pencil_erasure(context)
            except InputError as error:
                raise InputError(f"{error} (at position {position})") from None
            assert erasure
            context[erasure.prefix_length :] = erasure.suffix
        yield context


def reduce(tokens: Sequence[str]) -> list[str]:
    """Apply the rule after each token, and return the final context."""
    final_context: list[str] = []
    for context in iterate_contexts(tokens):
        final_context = context
    return final_context


def longest_context(tokens: Iterable[str]) -> int:
    return max(map(len, iterate_contexts(tokens)), default=0)
