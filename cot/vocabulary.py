"""The tiny models' tokenizer: each word is one token, and a token's id is its index in a list.

>>> vocabulary = Vocabulary(["Ada", "home", "=", "Oslo"])
>>> vocabulary.encode("Ada home = Oslo <end>")
[1, 2, 3, 4, 0]
>>> vocabulary.decode([3, 4])
'= Oslo'
"""

from collections.abc import Sequence

from cot.core import Prompt, Trace
from cot.errors import make_unknown_name_error

END = "<end>"  # the end-of-sequence token
END_ID = 0


class Vocabulary:
    end_ids: Sequence[int] = (END_ID,)

    def __init__(self, words: Sequence[str]) -> None:
        self.words = [END, *dict.fromkeys(words)]  # deduplicated, in order
        self.ids = {word: i for i, word in enumerate(self.words)}
        self._pieces = [f" {word}" for word in self.words]

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> list[int]:
        try:
            return [self.ids[word] for word in text.split()]
        except KeyError as error:
            raise make_unknown_name_error(error.args[0], self.words) from None

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self.words[i] for i in ids)

    def encode_prompt(self, prompt: Prompt) -> list[int]:
        return self.encode(f"{prompt.text} {prompt.prefill}")

    def decode_pieces(self, ids: Sequence[int]) -> list[str]:
        """Return each token with a leading space, so that the pieces concatenate to the text."""
        return [self._pieces[i] for i in ids]

    def finalize_trace(self, trace: Trace, stops: Sequence[str]) -> Trace:
        return trace.truncate_at_stop(stops) if stops else trace
