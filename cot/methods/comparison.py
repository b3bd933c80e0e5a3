"""Several methods on one question, as the lines that `cot ask` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cot.core import Result
from cot.methods import prompting
from cot.methods.base import Context, Method
from cot.methods.registry import PREFILL, SELF_CONSISTENCY, format_optional_answer, format_votes
from cot.methods.self_consistency import self_consistency
from cot.tasks.base import ParsedQuestion

_BRANCH_COUNT = 3  # with a tiny model, any further branch of CoT-decoding starts with a wrong step


def compare_methods(
    context: Context,
    question: ParsedQuestion,
    methods: Sequence[Method],
    thoughts: Sequence[str],
    with_votes: bool,
) -> Iterator[str]:
    """`thoughts` are the prefills. `with_votes` adds a vote over each single call's prompt."""
    model, dataset, settings, _ = context
    if dataset.is_search:
        for method in methods:
            assert method.render_search
            if len(methods) > 1:
                yield f"{method.name}:"
            yield from method.render_search(context, question.text)
        return

    def format_result(label: str, result: Result, detail: str) -> str:
        verdict = "right" if result.answer == question.answer else "wrong"
        return f"{label:17}{format_optional_answer(result.answer):12} {verdict}   {detail}"

    note = f" ({question.answer_note})" if question.answer_note else ""
    overlap = dataset.task.describe_training_overlap(question.text)
    yield f"{'question':17}{question.text} ({overlap} in training)"
    yield f"{'truth':17}{question.answer}{note}"
    for label, result, detail, is_single_call in _run_methods(context, question, methods, thoughts):
        yield format_result(label, result, detail)
        if with_votes and is_single_call:
            sampling = (settings.samples, settings.temperature, settings.seed)
            (vote,) = self_consistency(model, [result.traces[0].prompt], dataset.form, *sampling)
            votes = format_votes(vote.traces, dataset.form)
            yield format_result(f"  vote of {settings.samples}", vote, votes)


def _run_methods(
    context: Context, question: ParsedQuestion, methods: Sequence[Method], thoughts: Sequence[str]
) -> Iterator[tuple[str, Result, str, bool]]:
    """Yield each run's label, result and detail, and whether it was a single call."""
    model, dataset, settings, _ = context
    form = dataset.form
    for method in methods:
        label = f"vote of {settings.samples}" if method is SELF_CONSISTENCY else method.name
        samples = _BRANCH_COUNT if method.needs_branching else settings.samples
        for thought in thoughts if method is PREFILL else [""]:
            run_settings = replace(settings, samples=samples, prefill=thought)
            solve = method.create_solver(context._replace(settings=run_settings))
            (result,) = solve([question.text])
            detail = method.format_traces(result.traces, form)
            implied = dataset.task.describe_prefill(question.text, thought)
            detail += f"   ({implied})" if implied else ""
            yield label, result, detail, method.is_single_call

    for label, shot in question.shots.items():
        (prompt,) = prompting.prompts_for([question.text], form, form.trigger, [shot])
        (result,) = prompting.generate_greedy_results(model, [prompt], form)
        yield label, result, prompt.text + result.traces[0].reply, True
