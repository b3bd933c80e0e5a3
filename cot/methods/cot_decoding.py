"""CoT-decoding: chains of thought without a prompt. Wang and Zhou 2024, arXiv 2402.10200.

The top first token often starts a direct answer, and a lower-ranked one a chain. So decode a path
from each of the top k, and weight it by its confidence: the mean margin (top-1 minus top-2
probability) of its answer's tokens.

>>> from cot.answers import TINY
>>> from cot.core import Prompt
>>> def make_path(tokens, margins):
...     return Trace(Prompt("3 +4 ?"), "".join(tokens), tokens, [0] * len(tokens), margins, "end")
>>> direct = make_path([" =", " 5"], margins=[0.6, 0.1])
>>> chain = make_path([" +4", " 7", " =", " 7"], margins=[0.6, 1, 1, 0.9])
>>> compute_path_confidence(direct, TINY), compute_path_confidence(chain, TINY)
(0.1, 0.9)
>>> select_answer_by_confidence([direct, chain], TINY, summed=True)
'7'
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean

from cot.core import Decoding, Format, Model, Questions, Result, Trace
from cot.methods.prompting import prompts_for


def cot_decoding(
    model: Model, questions: Questions, form: Format, k: int = 10, summed: bool = True
) -> list[Result]:
    """Branch on the top `k` first tokens, and decode each branch greedily."""
    decoding = Decoding(n=k, branch=True, logprobs=True, max_tokens=form.max_tokens, stop=form.stop)
    replies = model.generate(prompts_for(questions, form), decoding)
    return [Result(select_answer_by_confidence(paths, form, summed), paths) for paths in replies]


def select_answer_by_confidence(
    paths: Sequence[Trace], form: Format, summed: bool
) -> Hashable | None:
    """Score each answer by the sum of its paths' confidences if `summed`, else by their maximum."""
    scores: defaultdict[Hashable, float] = defaultdict(float)
    for path in paths:
        answer = form.answer(path)
        if answer is not None:
            score = compute_path_confidence(path, form)
            scores[answer] = scores[answer] + score if summed else max(scores[answer], score)
    return max(scores, key=lambda answer: scores[answer], default=None)


def compute_path_confidence(trace: Trace, form: Format) -> float:
    """Return the confidence of the tokens that overlap the extracted answer's character span."""
    answer = form.read(trace.reply)
    if answer is None:
        return 0.0
    trace.require_logprobs()
    answer_tokens = []
    start = len(trace.prompt.prefill)  # the span's offsets include the prefill
    for index, token in enumerate(trace.tokens):
        end = start + len(token)
        if start < answer.end and end > answer.start:
            answer_tokens.append(index)
        start = end
    return confidence(trace.margins, answer_tokens)


def confidence(margins: Sequence[float], answer_tokens: Sequence[int]) -> float:
    """Return the mean of `margins` at the indices `answer_tokens`, or 0 if there are none."""
    return fmean(margins[index] for index in answer_tokens) if answer_tokens else 0.0
