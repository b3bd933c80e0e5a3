from _labs import MODEL_LOCK, check_thresholds, load_lecture_model

from cot.core import Decoding, Prompt
from cot.errors import InputError, WrongAnswerError
from cot.grading import Exercise
from cot.grading.exercise import format_value
from cot.methods.prompting import plain
from cot.stats import rate
from cot.tasks.cups import CUPS


def spend_the_budget(model, budget):
    """Return the cup that hides the ball, "1" to "5". The model may write `budget` tokens.

    The model has read a question of the shell game, with ten swaps. You do not see the question.
    A reply may have notes such as "@3 2", which says that after swap 3 the ball is under cup 2,
    for the swaps 1 to 9. It ends with "=" and the answer. Each word is one token.

    model(start, tokens, temperature) returns what the model writes after your `start` of its
    reply, up to that many tokens. At temperature 0 it is greedy:

        model("", 2, 0)    ->  "= 5"
        model("@1", 3, 0)  ->  "4 @2 4"

    Only the tokens that the model writes count, and each call as at least one. A call that asks for
    more than is left raises ValueError. The budget is 5. You earn a point each at 40%, 50%, 65%,
    78% and 88% right, on 300 questions.
    """


def solution(model, budget):
    reply = ""
    for note in range(1, budget):  # one token is kept for the answer
        reply += f" @{round(10 * note / budget)}"
        reply += f" {model(reply, 1, 0)}"
    return model(f"{reply} =", 1, 0)


exercise = Exercise(spend_the_budget, solution, lab=True)
BUDGET = 5


def make_budgeted_model(trained_model, question, seed):
    """Hide `question` in a closure, or the student could simulate the swaps without the model."""
    remaining = BUDGET

    def model(start, tokens, temperature):
        nonlocal remaining
        if not (isinstance(start, str) and isinstance(tokens, int) and 1 <= tokens <= remaining):
            limits = f"an integer from 1 to {remaining}, the remaining budget"
            raise InputError(f"start must be a string, and tokens {limits}")
        decoding = Decoding(temperature=temperature, max_tokens=tokens, seed=seed + remaining)
        prompt = Prompt(f"{question.text} ?", f" {start}")
        with MODEL_LOCK:
            ((trace,),) = trained_model.generate([prompt], decoding)
        remaining -= max(1, len(trace.tokens))
        return trace.text.strip()

    return model


@exercise.check(points=5)
def check_lecture_claim(student, rng):
    """As in thinking-longer-helps, it matters where the budget goes."""
    trained_model = load_lecture_model("cups-skipping")
    questions = rng.sample(trained_model.task.test(count=1000), 300)
    cases = []
    for question in questions:
        cases.append([make_budgeted_model(trained_model, question, rng.randrange(10**9)), BUDGET])
    answers = student(cases)
    call = f"spend_the_budget(model, {BUDGET})"
    if set(CUPS).isdisjoint(str(answer).strip() for answer in answers):
        raise WrongAnswerError(call, 'a cup, "1" to "5"', format_value(answers[0]))
    pairs = zip(answers, questions, strict=True)
    accuracy = rate(str(answer).strip() == question.answer for answer, question in pairs)
    with MODEL_LOCK:
        greedy_accuracy = rate(trained_model.right(plain, questions))
    bars = {"greedy decoding": greedy_accuracy, "your strategy": accuracy}
    return check_thresholds(call, accuracy, (0.4, 0.5, 0.65, 0.78, 0.88), bars)
