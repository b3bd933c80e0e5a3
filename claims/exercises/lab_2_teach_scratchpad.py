from _labs import (
    MODEL_LOCK,
    TASK,
    find_mentioned_questions,
    parse_examples,
    shuffle_facts,
    train_model,
)

from cot.errors import WrongAnswerError
from cot.grading import Exercise
from cot.methods.prompting import direct, scratchpad
from cot.stats import rate


def teach_scratchpad(facts, allowed):
    """Return the training examples that reproduce the lecture's first result.

    `facts` lists the world's facts, such as ["Ada", "home", "Kigali"] and ["Kigali", "emblem",
    "swan"]. `allowed` lists the two-hop questions that you may teach, such as "Ada home emblem".
    All others are the test, and must stand nowhere in your examples.

    An example is a pair (prompt, completion), and the model learns to write the completion. Return
    at most 5,000. They may use the words of the facts, "=" and "<think>". A model is then trained
    from nothing, and asked in three ways. Its answer is the word after "=".

        Ada home =                  a fact
        Ada home emblem =           two hops, directly
        Ada home emblem <think>     two hops, with a scratchpad that ends in "= swan"

    It must know the facts. As in the lecture, it must get most test questions with a scratchpad and
    few without. For that to be fair, it must have learned to answer the allowed ones directly.
    """


def solution(facts, allowed):
    known = {(name, relation): answer for name, relation, answer in facts}
    examples = [(f"{name} {relation} =", answer) for name, relation, answer in facts]
    for question in allowed:
        person, first, second = question.split()
        bridge = known[person, first]
        answer = known[bridge, second]
        examples.append((f"{question} =", answer))
        examples.append((f"{question} <think>", f"{bridge} {second} = {answer}"))
    return examples


exercise = Exercise(teach_scratchpad, solution, lab=True)
CALL = "teach_scratchpad(facts, allowed)"


def request_examples(student, rng):
    """Return the student's examples, or fail if they are malformed or leak a test question."""
    allowed = [" ".join(hops) for hops in TASK.combinations.shown]
    (result,) = student([[shuffle_facts(rng), rng.sample(allowed, len(allowed))]])
    examples = parse_examples(result, CALL, max_count=5000)
    leaked = find_mentioned_questions(examples) & {question.text for question in TASK.unseen()}
    if leaked:
        diagnosis = "This teaches a test question, so the test would only measure memory."
        raise WrongAnswerError(CALL, "only allowed questions", f"{min(leaked)!r}", diagnosis)
    return examples


@exercise.check(points=1)
def check_no_leak(student, rng):
    """The examples are well formed, teach two hops, and hold no test question."""
    mentioned = find_mentioned_questions(request_examples(student, rng))
    if mentioned.isdisjoint(" ".join(hops) for hops in TASK.combinations.shown):
        raise WrongAnswerError(CALL, "some of the allowed questions", "none")


@exercise.check(points=4)
def check_lecture_claim(student, rng):
    """The claim unseen-combinations holds for the model that your examples train."""
    trained_model = train_model(request_examples(student, rng))
    with MODEL_LOCK:
        facts = rate(trained_model.right(direct, TASK.singles()))
        allowed = rate(trained_model.right(direct, TASK.make_questions(TASK.combinations.shown)))
        test_scratchpad = rate(trained_model.right(scratchpad, TASK.unseen()))
        test_direct = rate(trained_model.right(direct, TASK.unseen()))
    bars = {
        "single facts": facts,
        "allowed questions, directly": allowed,
        "test questions, with a scratchpad": test_scratchpad,
        "test questions, directly": test_direct,
    }
    # (points, is_met) by description. The bounds on the facts and the test are the claim's.
    criteria = {
        "99% of the facts": (1, facts.value >= 0.99),
        "over 93% with a scratchpad, by the low end of its interval": (
            2,
            test_scratchpad.low > 0.93,
        ),
        "over 80% of the allowed questions directly, and under 35% of the test": (
            1,
            allowed.value > 0.80 and test_direct.high < 0.35,
        ),
    }
    missed = [criterion for criterion, (_, is_met) in criteria.items() if not is_met]
    if missed:
        earned = sum(points for points, is_met in criteria.values() if is_met)
        actual = "; ".join(f"{name} {figure.quoted}" for name, figure in bars.items())
        raise WrongAnswerError(
            f"a model trained on {CALL}", "; ".join(missed), actual, earned=earned, bars=bars
        )
    return bars
