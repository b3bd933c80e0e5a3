"""Score greedy decoding on long runs, without generating every token.

Teacher forcing finds where the model first diverges from the reference run. If it never does, its
answer is the reference's. Otherwise it generates from that token on, and may still be correct.

>>> import cot
>>> trained_model = cot.load("qbf")
>>> score_instances(trained_model.model, trained_model.task.sample(3, count=1))
[Score(is_correct=True, is_exact_match=True)]
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cot.core import Decoding, Example, Prompt, Trace
from cot.pencil.erasing import ErasingEngine
from cot.pencil.rule import Context, find_pencil_erasure
from cot.pencil.task import Instance, make_example
from cot.pencil.teacher_forcing import find_first_mismatches

_ROUND_LENGTH = 1000  # tokens generated between two checks of the length limit
_MAX_LENGTH_RATIO = 1.5  # that limit, relative to the reference run; a diverged model may loop
_FORCED_CHOICE_CONTEXT_LENGTH = 60


class Score(NamedTuple):
    is_correct: bool
    is_exact_match: bool  # whether every token equals the reference run's


def score_instances(
    model: ErasingEngine, instances: Sequence[Instance], choices: Sequence[str] = ()
) -> list[Score]:
    """A missing answer is incorrect. With `choices`, a forced choice replaces it."""
    examples = [make_example(instance) for instance in instances]
    answers = [example.completion.split()[-1] for example in examples]
    mismatches = find_first_mismatches(model, examples)

    starts = {i: mismatch for i, mismatch in enumerate(mismatches) if mismatch is not None}
    for i, trace in _generate_continuations(model, examples, starts):
        answers[i] = extract_answer(trace)
        if choices and answers[i] not in choices:
            answers[i] = _select_forced_choice(model, trace, choices)

    rows = zip(instances, answers, mismatches, strict=True)
    return [Score(answer == instance.truth(), index is None) for instance, answer, index in rows]


def _generate_continuations(
    model: ErasingEngine, examples: Sequence[Example], starts: Mapping[int, int]
) -> Iterator[tuple[int, Trace]]:
    """Continue each run i from token `starts[i]`. Yield i with the trace of its last round."""
    runs = {i: examples[i].completion.split()[:start] for i, start in starts.items()}
    while runs:
        prompts = [_build_prompt(model, examples[i].prompt, run) for i, run in runs.items()]
        for i, (trace, is_done) in zip(list(runs), _generate_round(model, prompts), strict=True):
            runs[i] += trace.text.split()
            if is_done or len(runs[i]) > _MAX_LENGTH_RATIO * len(examples[i].completion.split()):
                del runs[i]
                yield i, trace


def _generate_round(model: ErasingEngine, prompts: list[Prompt]) -> Iterator[tuple[Trace, bool]]:
    """Yield each prompt's trace, and whether its run has terminated."""
    decoding = Decoding(max_tokens=_ROUND_LENGTH)
    if model.rule is find_pencil_erasure:
        for (trace,) in model.generate(prompts, decoding):
            yield trace, trace.stop != "length" or len(trace.tokens) < _ROUND_LENGTH
        return
    # A plain chain's round ends when its window is full. The next round then prefills the retained
    # half in one pass, whereas the engine would encode it token by token.
    non_erasing_model = replace(model, rule=lambda context, prompt_length: None)
    for (trace,) in non_erasing_model.generate(prompts, decoding):
        capacity = model.network.window - 1 - trace.prompt_tokens
        if len(trace.tokens) >= capacity:
            trace = trace._replace(text="".join(trace.tokens[:capacity]), stop="length")
        yield trace, trace.stop == "end"


def _build_prompt(model: ErasingEngine, prompt: str, run: Sequence[str]) -> Prompt:
    """Return `prompt`, prefilled with the tokens of `run` that the model's rule retains."""
    context = Context(prompt.split(), model.rule)
    for token in run:
        context.append(token)
    thoughts = context.tokens[context.prompt_length : model.network.window - 1]
    return Prompt(prompt, " " + " ".join(thoughts))


def extract_answer(trace: Trace) -> str:
    """Return the token after the final "=", or "" if the run did not end with an answer."""
    tokens = trace.reply.split()
    return tokens[-1] if trace.stop == "end" and tokens[-2:-1] == ["="] else ""


def _select_forced_choice(model: ErasingEngine, trace: Trace, choices: Sequence[str]) -> str:
    """Append "=" to the last thoughts, and return the most probable of `choices`."""
    thoughts = " ".join(trace.reply.split()[-_FORCED_CHOICE_CONTEXT_LENGTH:])
    rank_vocabulary = Decoding(n=len(model.tokenizer), branch=True, max_tokens=1)
    (branches,) = model.generate([Prompt(trace.prompt.text, f" {thoughts} =")], rank_vocabulary)
    return next(token for branch in branches for token in branch.text.split() if token in choices)
