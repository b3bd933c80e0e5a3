"""A fake model that returns scripted replies and records its calls."""

from cot.core import StreamingModel, Trace


class ScriptedModel(StreamingModel):
    """`script` maps a prompt's text plus prefill to one reply, or to a list of samples."""

    def __init__(self, script):
        self.script = script
        self.calls = []

    @property
    def prompt_batches(self):
        return [[prompt.text for prompt in prompts] for prompts, _ in self.calls]

    @property
    def decodings(self):
        return [decoding for _, decoding in self.calls]

    def stream_traces(self, prompts, decoding):
        self.calls.append((list(prompts), decoding))
        for i, prompt in enumerate(prompts):
            replies = self.script(prompt.text + prompt.prefill)
            for k in range(decoding.n):
                text = replies if isinstance(replies, str) else replies[k % len(replies)]
                words = text.split()
                margins = [0.5] * len(words)
                prompt_tokens = len(prompt.text.split())
                logprobs = [-1] * len(words)
                yield i, k, Trace(prompt, text, words, logprobs, margins, "end", prompt_tokens)
