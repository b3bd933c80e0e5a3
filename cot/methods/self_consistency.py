"""Self-consistency: a plurality vote over sampled replies. Wang et al. 2022, arXiv 2203.11171.

Correct chains agree on their answer, while incorrect ones tend to differ:

>>> import cot
>>> (result,) = cot.load("two-hop").ask(self_consistency, "Ada birthplace mascot", n=16)
>>> len(result.traces), result.answer
(16, 'dog')
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import exp
from statistics import fmean
from typing import cast

from cot.core import Decoding, Format, Model, Prompt, Questions, Result, Trace
from cot.methods.prompting import prompts_for
from cot.voting import plurality


def self_consistency(
    model: Model,
    prompts: Sequence[Prompt] | Questions,
    form: Format,
    n: int = 16,
    temperature: float = 0.7,
    seed: int = 0,
) -> list[Result]:
    """Vote over `n` samples of each prompt. Questions are converted to scratchpad prompts."""
    if not isinstance(prompts, Sequence) or not all(isinstance(item, Prompt) for item in prompts):
        prompts = prompts_for(cast(Questions, prompts), form, form.trigger)
    sampling = Decoding(
        n=n, temperature=temperature, max_tokens=form.max_tokens, stop=form.stop, seed=seed
    )
    samples = model.generate(cast(Sequence[Prompt], prompts), sampling)
    return [Result(select_majority_answer(traces, form), traces) for traces in samples]


def select_majority_answer(traces: Sequence[Trace], form: Format) -> Hashable | None:
    return plurality([form.answer(trace) for trace in traces])


def compute_weighted_vote(traces: Sequence[Trace], form: Format) -> Hashable | None:
    """The paper's variant: weight each vote by the reply's length-normalised probability."""
    weights: defaultdict[Hashable, float] = defaultdict(float)
    for trace in traces:
        answer = form.answer(trace)
        if answer is not None:
            trace.require_logprobs()
            mean_logprob = fmean(trace.logprobs) if trace.logprobs else 0.0
            weights[answer] += exp(mean_logprob)
    return max(weights, key=lambda answer: weights[answer], default=None)
