"""Every method that `cot ask`, `cot eval` and `cot score` know by name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from cot.core import Example, Format, Result, Trace
from cot.errors import InputError
from cot.methods import cot_decoding, prompting, shots
from cot.methods.base import Context, Method, Settings, Solver
from cot.methods.budget_forcing import budget_forcing
from cot.methods.searches import SEARCH_METHODS
from cot.methods.self_consistency import select_majority_answer, self_consistency
from cot.tasks.dataset import Dataset

_MAX_SHOWN_ANSWERS = 5


def _bind_method(method: Callable[..., list[Result]], context: Context, **arguments: Any) -> Solver:
    return partial(method, context.model, form=context.dataset.form, **arguments)


def _define_few_shot(
    name: str, select_shots: Callable[[Context], Sequence[Example]], *settings: str, **fields: Any
) -> Method:
    def create_solver(context: Context) -> Solver:
        return _bind_method(prompting.few_shot, context, shots=select_shots(context))

    return Method(name, "few-shot", create_solver, ["shots", *settings], **fields)


def _create_prefill_solver(context: Context) -> Solver:
    model, dataset, settings, _ = context
    thought = settings.prefill or ""
    if not dataset.is_english:
        thought = dataset.task.match_vocabulary(thought.split())
    return lambda texts: prompting.prefill(model, texts, dataset.form, [thought] * len(texts))


def _create_budget_solver(context: Context) -> Solver:
    """A pretrained model thinks for half of the budget, reads "Wait", and thinks for the rest."""
    model, dataset, settings, _ = context
    budget = settings.budget or dataset.form.max_tokens
    english_plan = (("", " Wait"), budget // 2) if budget > 1 else (("",), 1)

    def solve_questions(texts: Sequence[str]) -> list[Result]:
        batches = defaultdict(list)  # questions with the same plan share their calls
        for text in texts:
            plan = english_plan if dataset.is_english else dataset.task.plan_budget(text, budget)
            batches[plan].append(text)
        results: dict[str, Result] = {}
        for plan, batch in batches.items():
            results |= zip(batch, budget_forcing(model, batch, dataset.form, *plan), strict=True)
        return [results[text] for text in texts]

    return solve_questions


def _create_vote_solver(context: Context) -> Solver:
    """Vote over few-shot chains, as the paper does. With no examples, start from the trigger."""
    model, dataset, settings, _ = context
    examples: Sequence[Example] = []
    start = dataset.form.trigger if "scratchpad" in dataset.capabilities else dataset.form.cue
    if dataset.is_english and dataset.has_chains():
        examples = dataset.get_shots(settings.shots, with_chains=True)
        start = ""

    def solve_questions(texts: Sequence[str]) -> list[Result]:
        prompts = prompting.prompts_for(texts, dataset.form, start, examples)
        sampling = (settings.samples, settings.temperature, settings.seed)
        return self_consistency(model, prompts, dataset.form, *sampling)

    return solve_questions


def format_optional_answer(answer: Hashable | None) -> str:
    return "no answer" if answer is None else str(answer)


def format_votes(traces: Sequence[Trace], form: Format) -> str:
    votes = Counter(format_optional_answer(form.answer(trace)) for trace in traces)
    text = ", ".join(f"{answer} x{n}" for answer, n in votes.most_common(_MAX_SHOWN_ANSWERS))
    hidden_count = len(votes) - _MAX_SHOWN_ANSWERS
    return f"{text}, and {hidden_count} more" if hidden_count > 0 else text


def _format_paths(traces: Sequence[Trace], form: Format) -> str:
    confidence = cot_decoding.compute_path_confidence
    paths = [f"{path.text.strip()} ({confidence(path, form):.2f})" for path in traces]
    return " | ".join(paths)


DIRECT = Method("direct", "direct", partial(_bind_method, prompting.direct))
PREFILL = Method("prefill", "scratchpad", _create_prefill_solver, ["prefill"])
SELF_CONSISTENCY = Method(
    "self-consistency",
    "direct",
    _create_vote_solver,
    settings=["samples", "temperature", "seed", "shots"],
    select_answer=select_majority_answer,
    format_traces=format_votes,
    is_single_call=False,
)
METHOD_REGISTRY = [
    Method("plain", "plain", partial(_bind_method, prompting.plain)),
    DIRECT,
    Method("scratchpad", "scratchpad", partial(_bind_method, prompting.scratchpad)),
    PREFILL,
    Method(
        "zero-shot", "scratchpad", partial(_bind_method, prompting.zero_shot), is_single_call=False
    ),
    Method(
        "budget-forcing",
        "scratchpad",
        _create_budget_solver,
        settings=["budget"],
        is_single_call=False,
        is_truncation_expected=True,
    ),
    SELF_CONSISTENCY,
    Method(
        "cot-decoding",
        "plain",
        lambda context: _bind_method(
            cot_decoding.cot_decoding, context, k=context.settings.samples
        ),
        settings=["samples"],
        select_answer=partial(cot_decoding.select_answer_by_confidence, summed=True),
        format_traces=_format_paths,
        is_single_call=False,
        needs_branching=True,
    ),
    _define_few_shot("standard", partial(shots.load_shots, with_chains=False)),
    _define_few_shot("few-shot", partial(shots.load_shots, with_chains=True), needs_chains=True),
    _define_few_shot("auto-cot", shots.generate_auto_cot_shots, "pool", "seed"),
    _define_few_shot("active-prompt", shots.request_annotated_shots, "pool", "seed", "uncertainty"),
    *SEARCH_METHODS,
]


def get_methods(names: Sequence[str], dataset: Dataset) -> list[Method]:
    """Return each named method once. Raise if it cannot run on `dataset` with this model."""
    available = {
        method.name: method for method in METHOD_REGISTRY if method.requires in dataset.capabilities
    }
    for name in names:
        if name not in available:
            raise InputError(
                f"{name!r} is not a method for {dataset.name} with this model; "
                f"use: {', '.join(available)}"
            )
    return [available[name] for name in dict.fromkeys(names)]


def list_unused_settings(methods: Sequence[Method], settings: Settings) -> list[str]:
    """Return the options that differ from their defaults, although no method reads them."""
    if PREFILL in methods and not (settings.prefill or "").strip():
        raise InputError("prefill needs a thought, such as: --prefill Oslo")
    used = {name for method in methods for name in method.settings}
    changed = [name for name, value in asdict(settings).items() if value != getattr(Settings, name)]
    return [f"--{name}" for name in changed if name not in used]
