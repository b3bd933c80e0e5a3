"""Prompting methods: each builds its own prompt for a question, and decodes greedily.

>>> import cot
>>> trained_model = cot.load("two-hop")
>>> model, form = trained_model.model, trained_model.task.form
>>> (result,) = scratchpad(model, ["Ada birthplace mascot"], form)
>>> result.traces[0].reply, result.answer
(' <think> Hamburg mascot = dog', 'dog')

`form` is the task's `Format`. Its trigger (here <think>) starts a chain of thought, and its cue
(here =) precedes the answer. A method chooses between them with the prompt's prefill: the start of
the reply, which the model continues as if it had generated it.
"""

from collections.abc import Sequence
from dataclasses import replace

from cot.core import Decoding, Example, Format, Model, Prompt, Questions, Result, get_question_texts


def direct(model: Model, questions: Questions, form: Format) -> list[Result]:
    """Prefill the cue, so that the model answers without intermediate steps."""
    return generate_final_answers(model, prompts_for(questions, form, form.cue), form)


def scratchpad(model: Model, questions: Questions, form: Format) -> list[Result]:
    """Prefill the trigger, so that the model generates its steps before its answer."""
    return generate_greedy_results(model, prompts_for(questions, form, form.trigger), form)


def prefill(
    model: Model, questions: Questions, form: Format, thoughts: Sequence[str]
) -> list[Result]:
    """Prefill the trigger and a first thought. `thoughts` has one for each question."""
    thoughts = get_question_texts(thoughts)  # accepts a single string too
    prompts = []
    for question, thought in zip(get_question_texts(questions), thoughts, strict=True):
        prompts += prompts_for([question], form, f"{form.trigger} {thought}")
    return generate_greedy_results(model, prompts, form)


def plain(model: Model, questions: Questions, form: Format) -> list[Result]:
    """Prefill nothing, so that the model chooses whether to generate a chain of thought."""
    return generate_greedy_results(model, prompts_for(questions, form), form)


def few_shot(
    model: Model, questions: Questions, form: Format, shots: Sequence[Example]
) -> list[Result]:
    """Put the examples in `shots` before the question. Wei et al. 2022, arXiv 2201.11903.

    This is chain-of-thought prompting if they show their steps, and standard prompting otherwise.
    """
    return generate_greedy_results(model, prompts_for(questions, form, shots=shots), form)


def zero_shot(model: Model, questions: Questions, form: Format) -> list[Result]:
    """Generate a chain, then its answer in a second call. Kojima et al. 2022, arXiv 2205.11916."""
    until_cue = Decoding(max_tokens=form.max_tokens, stop=(*form.stop, form.cue))
    replies = model.generate(prompts_for(questions, form, form.trigger), until_cue)
    chains = [traces[0] for traces in replies]

    # A reasoning model that reached max_tokens inside its thought gets no second call.
    answer_prompts = {}
    for index, chain in enumerate(chains):
        if not form.is_cut_off_thought(chain):
            answer_prompts[index] = Prompt(chain.prompt.text, form.append_cue(chain.reply.rstrip()))
    answers = generate_final_answers(model, list(answer_prompts.values()), form)

    results = [Result(None, [chain]) for chain in chains]
    for index, result in zip(answer_prompts, answers, strict=True):
        results[index] = Result(result.answer, [chains[index], *result.traces])
    return results


def prompts_for(
    questions: Questions, form: Format, start: str = "", shots: Sequence[Example] = ()
) -> list[Prompt]:
    """Build each question's prompt: `shots`, then the question, with `start` as the prefill."""
    examples = ""
    for question, solution in shots:
        examples += f"{form.question.format(question)} {solution}{form.separator}"
    texts = get_question_texts(questions)
    return [Prompt(examples + form.question.format(text), start) for text in texts]


def generate_greedy_results(model: Model, prompts: Sequence[Prompt], form: Format) -> list[Result]:
    """Decode each prompt greedily, and extract the answer from the reply."""
    replies = model.generate(prompts, Decoding(max_tokens=form.max_tokens, stop=form.stop))
    return [Result(form.answer(traces[0]), traces) for traces in replies]


def generate_final_answers(model: Model, prompts: Sequence[Prompt], form: Format) -> list[Result]:
    """Also stop at `form.answer_stop`, since a large model would go on to explain its answer."""
    return generate_greedy_results(model, prompts, replace(form, stop=form.stop + form.answer_stop))
