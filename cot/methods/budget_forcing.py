"""Budget forcing: the caller sets the reasoning length. Muennighoff et al. 2025, arXiv 2501.19393.

For a large model each opening is " Wait". In the shell game it is the index of a swap:

>>> import cot
>>> trained_model = cot.load("cups-skipping")
>>> question = "3 1-3 2-5 1-4 4-5"
>>> (result,) = trained_model.ask(budget_forcing, question, [" @1", " @3"], thought_tokens=1)
>>> result.traces[-1].reply
' @1 1 @3 4 = 5'
"""

from collections.abc import Sequence

from cot.core import Decoding, Format, Model, Prompt, Questions, Result, Trace
from cot.methods.prompting import generate_final_answers, prompts_for


def budget_forcing(
    model: Model, questions: Questions, form: Format, openings: Sequence[str], thought_tokens: int
) -> list[Result]:
    """Append each opening and generate up to `thought_tokens` tokens. Then force the answer."""
    prompts = prompts_for(questions, form, form.trigger)
    thoughts: list[list[Trace]] = [[] for _ in prompts]
    stops = (*form.stop, form.end_of_thought or form.cue)
    until_answer = Decoding(max_tokens=thought_tokens, stop=stops)
    for opening in openings:
        thought_prompts = [Prompt(prompt.text, prompt.prefill + opening) for prompt in prompts]
        for i, (trace,) in enumerate(model.generate(thought_prompts, until_answer)):
            thoughts[i].append(trace)
            prompts[i] = Prompt(trace.prompt.text, trace.reply)
    answer_prompts = [Prompt(prompt.text, form.append_cue(prompt.prefill)) for prompt in prompts]
    pairs = zip(thoughts, generate_final_answers(model, answer_prompts, form), strict=True)
    return [Result(result.answer, [*traces, *result.traces]) for traces, result in pairs]
