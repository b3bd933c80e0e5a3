"""A scratchpad lets a model join facts.

Start reading here. Each claim is a test, and its docstring is the sentence on the slide. A control
repeats the measurement where the effect must vanish, and a limit shows where the claim stops.

pytest supplies the arguments. `trained(name)` gives the model of a recipe in claims/recipes.py, as
`cot.load(name)` does. `figures.rate(name, outcomes)` records the share of true outcomes, and
returns it as `.value`, with its 95% interval from `.low` to `.high`. `figures.gain` does so for the
difference of two rates. `seed` is 0, unless you ask for other data and weights with --seed.
"""

from itertools import product
from random import Random

import pytest

from cot.core import grade_results
from cot.harness import claim, control, limit
from cot.methods.prompting import direct, prefill, scratchpad
from cot.tasks.names import CITIES


@pytest.mark.card  # one of the four core claims
@claim(
    "unseen-combinations",
    evidence="trained",
    scope="Two layers, 260 steps, 40% of the combinations shown, and a weight decay of 0.85. "
    "core-claims-depend-on-training varies each of those.",
    real=["recorded-gsm8k"],
)
def test_scratchpad_joins_facts_never_seen_together(trained, figures):
    """After brief training with strong weight decay, a model that knows the facts is right on
    unseen combinations with a scratchpad, and mostly wrong without one."""
    model = trained("two-hop")
    task = model.task
    questions = task.unseen()
    training_texts = {" ".join(example.prompt.split()[:3]) for example in task.examples()}
    assert len(questions) >= 500
    assert training_texts.isdisjoint(question.text for question in questions)

    scratchpad_results = model.ask(scratchpad, questions)
    direct_results = model.ask(direct, questions)
    scratchpad_outcomes = grade_results(scratchpad_results, questions)  # one bool per question
    direct_outcomes = grade_results(direct_results, questions)
    scratchpad_accuracy = figures.rate("scratch", scratchpad_outcomes)
    direct_accuracy = figures.rate("direct", direct_outcomes)
    fact_accuracy = figures.rate("facts", model.right(direct, task.singles()))  # asks and grades
    figures.gain(scratchpad_outcomes, direct_outcomes)
    label = f"with a scratchpad (the truth is {questions[0].answer})"
    figures.show(label, scratchpad_results[0].traces[0])
    figures.show("directly", direct_results[0].traces[0])

    assert fact_accuracy.value >= 0.99
    assert scratchpad_accuracy.low > 0.93  # the slide's 95% and 30%, with a sampling-error margin
    assert direct_accuracy.high < 0.35


@control("unseen-combinations")
def test_a_scrambled_scratchpad_is_no_help(trained, figures, seed):
    """With another question's bridge in its scratchpad, the model is right by chance only."""
    model = trained("two-hop")
    questions = model.task.unseen()
    bridges = [model.task.bridge(question) for question in questions]
    Random(seed).shuffle(bridges)
    assert figures.rate("scratch", model.right(prefill, questions, bridges)).high < 0.10


@limit("unseen-combinations")
def test_direct_answers_catch_up_with_more_training(trained, figures):
    """Trained six times as long at a higher rate, the same network gains over 15 points on direct
    answers."""
    questions = trained("two-hop").task.unseen()
    baseline_outcomes = trained("two-hop").right(direct, questions)
    longer_outcomes = trained("two-hop-longer").right(direct, questions)
    figures.rate("direct", longer_outcomes)
    assert figures.gain(longer_outcomes, baseline_outcomes).low > 0.15


def detect_answer_changes(old_results, new_results):
    return [old.answer != new.answer for old, new in zip(old_results, new_results, strict=True)]


@pytest.mark.card
@claim(
    "prefill-moves-answers",
    evidence="trained",
    scope="The model of unseen-combinations, which can seldom answer without its scratchpad. With "
    "weak weight decay it follows less: see core-claims-depend-on-training.",
)
def test_the_answer_follows_a_planted_bridge(trained, figures, seed):
    """Write a wrong bridge into this model's scratchpad, and its answer moves to the one that the
    wrong bridge implies."""
    model = trained("two-hop")
    task = model.task
    questions = task.unseen()
    rng = Random(seed)
    wrong_bridges = [task.sample_wrong_bridge(question, rng) for question in questions]
    implied_questions = list(map(task.with_bridge, questions, wrong_bridges, strict=True))

    baseline_results = model.ask(scratchpad, questions)
    prefill_results = model.ask(prefill, questions, wrong_bridges)
    own_bridges = ["".join(result.traces[0].tokens[:1]) for result in baseline_results]
    replay_results = model.ask(prefill, questions, own_bridges)
    change_rate = figures.rate("moved", detect_answer_changes(baseline_results, prefill_results))
    follow_rate = figures.rate("followed", grade_results(prefill_results, implied_questions))
    replay_changes = detect_answer_changes(baseline_results, replay_results)
    replay_change_rate = figures.rate("moved-by-own", replay_changes)
    figures.show("left alone", baseline_results[0].traces[0])
    label = f"with a planted bridge, which implies {implied_questions[0].answer}"
    figures.show(label, prefill_results[0].traces[0], highlight=wrong_bridges[0])

    assert change_rate.low > 0.95
    assert follow_rate.low > 0.90
    assert replay_change_rate.value == 0  # sanity check: prefilled tokens act like generated ones


@control("prefill-moves-answers")
def test_a_wrong_bridge_to_the_same_answer_moves_little(trained, figures):
    """A wrong bridge that happens to imply the true answer moves under 20% of the answers."""
    model = trained("two-hop")
    task = model.task
    questions, bridges = [], []
    for question, city in product(task.unseen()[:300], CITIES):
        if city != task.bridge(question) and task.with_bridge(question, city) == question:
            questions.append(question)
            bridges.append(city)
    baseline_results = model.ask(scratchpad, questions)
    changes = detect_answer_changes(baseline_results, model.ask(prefill, questions, bridges))
    assert figures.rate("moved", changes).high < 0.20


@pytest.mark.card
@claim(
    "leader-bridge",
    evidence="trained",
    scope="No question in training starts at a city and passes through a person, so the model has "
    "no template for one. why-leaders-fail shows that this is the reason.",
)
def test_a_bridge_never_demonstrated_is_not_crossed(trained, figures):
    """A new kind of question, from a city through its leader to another city, fails with a
    scratchpad or without, although the model answers both hops when they are asked apart."""
    model = trained("two-hop")
    task = model.task
    questions = task.get_leader_questions()
    first_hops, second_hops = [], []
    for question in questions:
        city, first_relation, second_relation = question.text.split()
        first_hops.append(f"{city} {first_relation}")
        second_hops.append(f"{task.bridge(question)} {second_relation}")

    scratchpad_results = model.ask(scratchpad, questions)
    direct_results = model.ask(direct, questions)
    hop_pairs = zip(model.right(direct, first_hops), model.right(direct, second_hops), strict=True)
    scratchpad_accuracy = figures.rate("scratch", grade_results(scratchpad_results, questions))
    direct_accuracy = figures.rate("direct", grade_results(direct_results, questions))
    both_hops_accuracy = figures.rate("apart", [first and second for first, second in hop_pairs])
    figures.chance("chance", 1 / len(CITIES))
    bars = {
        "with a scratchpad": scratchpad_accuracy,
        "directly": direct_accuracy,
        "the two hops asked apart": both_hops_accuracy,
    }
    figures.bars("right (%)", bars)
    label = f"through {task.bridge(questions[0])}, the truth is {questions[0].answer}"
    figures.show(label, scratchpad_results[0].traces[0])
    figures.show("directly", direct_results[0].traces[0])

    assert both_hops_accuracy.value >= 0.99
    assert scratchpad_accuracy.high < 0.10  # the slide's 5%, with a sampling-error margin
    assert direct_accuracy.high < 0.10


@control("leader-bridge")
def test_demonstrated_leaders_are_crossed(trained, figures):
    """Demonstrate 60% of the leader questions, and the model answers most of the rest."""
    model = trained("two-hop-leaders-shown")
    questions = model.task.get_leader_questions()
    assert figures.rate("scratch", model.right(scratchpad, questions)).low > 0.50


@limit("leader-bridge")
def test_leaders_transfer_among_equals(trained, figures):
    """Where every relation leads from a person to a person, an undemonstrated leader bridge mostly
    works (after 800 steps, with less weight decay)."""
    model = trained("two-hop-one-kind")
    questions = model.task.get_leader_questions()
    assert figures.rate("scratch", model.right(scratchpad, questions)).low > 0.50
