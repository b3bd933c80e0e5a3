from functools import cache

from _labs import MODEL_LOCK, TASK, load_lecture_model

from cot.answers import TINY
from cot.core import Prompt, Trace
from cot.errors import WrongAnswerError
from cot.grading import Exercise
from cot.methods import prompting


def prefill(generate, question, bridge):
    """Plant `bridge` in the model's scratchpad, let the model go on, and return its answer.

    generate(text) returns the lecture's model's continuation of a text. Left alone, it works like
    this:

        generate("Ada home emblem <think>")  ->  " Kigali emblem = swan"

    `question` is a string such as "Ada home emblem", and `bridge` a city. The answer is the word
    after "=", with which the continuation ends.
    """


def solution(generate, question, bridge):
    class Model:
        """Adapts the function `generate` to the `Model` protocol."""

        def generate(self, prompts, decoding):
            (prompt,) = prompts
            text = generate(prompt.text + prompt.prefill)
            return [[Trace(prompt, text, [], [], [], "end")]]

    (result,) = prompting.prefill(Model(), [question], TINY, [bridge])
    return result.answer


exercise = Exercise(prefill, solution)


@cache
def generate(text):  # this name appears in the feedback, as in the handout
    with MODEL_LOCK:
        (traces,) = load_lecture_model("two-hop").generate([Prompt(str(text))])
    return traces[0].text


def sample_interventions(rng, count):
    """Return cases that each prefill a wrong bridge."""
    load_lecture_model("two-hop")  # a loading failure is then a grader error
    questions = rng.sample(TASK.unseen(), count)
    return [
        [generate, question.text, TASK.sample_wrong_bridge(question, rng)] for question in questions
    ]


@exercise.check(points=3)
def check_model_answer(student, rng):
    """The answer is the one that the model gives after the planted bridge."""
    cases = sample_interventions(rng, 8)
    exercise.compare(student, cases)

    prompts = []

    def record_prompt(text):
        prompts.append(" ".join(str(text).split()))
        return generate(text)

    _, question, bridge = cases[0]
    student([[record_prompt, question, bridge]])
    expected_prefix = f"{question} <think> {bridge}"
    if not any(text.startswith(expected_prefix) for text in prompts):
        raise exercise.wrong(cases[0], f"the model to be shown {expected_prefix!r}", prompts)


@exercise.check(points=2)
def check_lecture_claim(student, rng):
    """With your function, the answer follows the planted bridge, as in the lecture."""
    cases = sample_interventions(rng, 20)
    implied_answers = []
    for _, question, bridge in cases:
        second_relation = question.split()[2]
        implied_answers.append(TASK.follow(bridge, second_relation))

    def count_implied(answers):
        pairs = zip(answers, implied_answers, strict=True)
        return sum(answer == implied for answer, implied in pairs)

    expected_count = count_implied(exercise.compute_results(solution, cases))
    actual_count = count_implied(student(cases))
    if actual_count < expected_count:
        expected = f"{expected_count} answers that follow the bridge"
        raise WrongAnswerError("20 planted bridges", expected, f"{actual_count} such answers")


@exercise.misconception
def ignore_bridge(generate, question, bridge):
    """This never shows the bridge to the model; write it after <think>, before the model goes
    on.
    """
    return generate(f"{question} <think>").split()[-1]


@exercise.misconception
def return_continuation(generate, question, bridge):
    """This returns the whole continuation; the answer is the word after the equals sign."""
    return generate(f"{question} <think> {bridge}")


@exercise.misconception
def return_first_word(generate, question, bridge):
    """This returns the first word after the bridge; the model restates the second relation before
    it answers.
    """
    return generate(f"{question} <think> {bridge}").split()[0]
