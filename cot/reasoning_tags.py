"""Find a reasoning model's thoughts: the text between tags such as <think> and </think>.

>>> mask_thoughts("<think>Is it 3? No.</think>It is 4.").strip()
'It is 4.'
>>> is_thinking("<think>Is it 3? No")
True
"""

import re
from collections.abc import Iterator

OPEN_TAG, CLOSE_TAG = "<think>", "</think>"
TAG_PAIRS = {
    OPEN_TAG: CLOSE_TAG,
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<scratchpad>": "</scratchpad>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_TAGS = [tag for pair in TAG_PAIRS.items() for tag in pair]
TAG_PATTERN = re.compile("|".join(map(re.escape, _TAGS)), re.IGNORECASE)
_OPEN_TAGS = {tag.casefold() for tag in TAG_PAIRS}


def is_open_tag(tag: re.Match[str]) -> bool:
    return tag[0].casefold() in _OPEN_TAGS


def find_thought_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each thought, including its tags."""
    start = None
    previous_end = 0
    for tag in TAG_PATTERN.finditer(text):
        if not is_open_tag(tag):
            # A thought without an opening tag was opened by the prompt.
            yield previous_end if start is None else start, tag.end()
            start = None
            previous_end = tag.end()
        elif start is None:
            start = tag.start()
    if start is not None:  # the thought was truncated
        yield start, len(text)


def mask_thoughts(text: str) -> str:
    """Replace each thought with newlines, so that all other offsets are preserved."""
    pieces = []
    position = 0
    for start, end in find_thought_spans(text):
        pieces += [text[position:start], "\n" * (end - start)]
        position = end
    return "".join(pieces) + text[position:]


def is_thinking(text: str) -> bool:
    """Return whether `text` ends inside a thought."""
    tags = list(TAG_PATTERN.finditer(text))
    return bool(tags) and is_open_tag(tags[-1])


def strip_tags(text: str) -> str:
    return TAG_PATTERN.sub("", text).strip()


def find_stop(reply: str, stop: str, start: int = 0) -> int | None:
    """Return the first offset of `stop` in `reply`, from `start` on and outside any thought."""
    position = start
    for thought_start, thought_end in find_thought_spans(reply):
        if thought_end <= start:
            continue
        if stop in reply[position:thought_start]:
            break
        if stop == CLOSE_TAG and not is_thinking(reply[:thought_end]):  # match any closing tag
            return list(TAG_PATTERN.finditer(reply, thought_start, thought_end))[-1].start()
        position = len(reply) - len(reply[thought_end:].lstrip())  # skip the following whitespace
    offset = reply.find(stop, position)
    return offset if offset >= 0 else None
