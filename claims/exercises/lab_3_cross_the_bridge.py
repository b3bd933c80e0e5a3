from _labs import (
    MODEL_LOCK,
    TASK,
    check_thresholds,
    find_mentioned_questions,
    load_lecture_model,
    parse_examples,
    shuffle_facts,
    train_model,
)

from cot.errors import WrongAnswerError
from cot.grading import Exercise
from cot.methods.prompting import scratchpad
from cot.stats import rate


def cross_the_bridge(facts, n):
    """Return at most n examples that teach the model to cross a leader bridge.

    The lecture's model fails on "Hamburg leader home <think>", although it knows both facts.
    `facts` lists them all, such as ["Hamburg", "leader", "Astrid"] and ["Astrid", "home",
    "Bangkok"]. An example is a pair (prompt, completion) of at most 15 words together, like this
    one from the usual training:

        ("Ada home emblem <think>", "Kigali emblem = swan")

    Yours are added to the usual ones, and a model is trained from nothing. It is then asked each
    leader question that your examples do not mention, with a scratchpad. At least 200 of the 400
    must be left. You earn a point each at 10%, 30%, 50%, 70% and 85% right. n is 100.
    """


def solution(facts, n):
    known = {(name, relation): answer for name, relation, answer in facts}
    cities = sorted(name for name, relation in known if relation == "leader")
    relations = ["birthplace", "home", "school", "workplace"]
    examples = []
    for i, city in enumerate(cities[:n]):  # every city once, and the relations in rotation
        leader = known[city, "leader"]
        relation = relations[i % 4]
        answer = known[leader, relation]
        examples.append((f"{city} leader {relation} <think>", f"{leader} {relation} = {answer}"))
    return examples


exercise = Exercise(cross_the_bridge, solution, lab=True)
MAX_EXAMPLE_COUNT = 100
CALL = f"cross_the_bridge(facts, {MAX_EXAMPLE_COUNT})"


@exercise.check(points=5)
def check_lecture_claim(student, rng):
    """Your examples lift the figure of leader-bridge, on questions that they do not mention."""
    (result,) = student([[shuffle_facts(rng), MAX_EXAMPLE_COUNT]])
    extra_examples = parse_examples(result, CALL, max_count=MAX_EXAMPLE_COUNT)
    mentioned = find_mentioned_questions(extra_examples)
    questions = TASK.get_leader_questions()
    test_questions = [question for question in questions if question.text not in mentioned]
    if len(test_questions) < 200:
        raise WrongAnswerError(
            CALL, "at least 200 leader questions left for the test", str(len(test_questions))
        )

    trained_model = train_model([*TASK.examples(), *extra_examples])
    with MODEL_LOCK:
        before = rate(load_lecture_model("two-hop").right(scratchpad, test_questions))
        after = rate(trained_model.right(scratchpad, test_questions))
    bars = {"the lecture's model": before, "with your examples": after}
    thresholds = (0.1, 0.3, 0.5, 0.7, 0.85)
    return check_thresholds(f"a model trained with {CALL}", after, thresholds, bars)
