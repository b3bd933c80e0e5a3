"""Inputs longer than any in training."""

from cot.core import grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.prompting import direct, scratchpad
from cot.stats import compute_rates

WEI = "Wei et al. 2022, arXiv 2201.11903"
LENGTH_SCOPE = (
    "Two-layer models are trained on questions that name 1 to 12 people. Their attention favours "
    "recent tokens, and they have no other sense of position; with rotary positions, chains do not "
    "extend."
)


def evaluate_by_length(figures, chain_model, direct_model, question_counts):
    """Plot accuracy against length, and return the chain's and the direct outcomes by length.

    `question_counts` maps each length to its number of test questions.
    """
    task = direct_model.task
    questions = {length: task.test(length, count) for length, count in question_counts.items()}
    outcomes = {}
    for label, model, method in [
        ("with a chain", chain_model, scratchpad),
        ("directly", direct_model, direct),
    ]:
        results = {length: model.ask(method, questions[length]) for length in questions}
        outcomes[label] = {
            length: grade_results(results[length], questions[length]) for length in questions
        }
        figures.show(f"{label} (the truth is {questions[13][0].answer})", results[13][0].traces[0])
    lines = {label: compute_rates(by_length) for label, by_length in outcomes.items()}
    figures.plot("people (training had up to 12)", "right (%)", lines)
    return outcomes["with a chain"], outcomes["directly"]


@claim(
    "length-coin-flip",
    evidence="trained",
    scope=f"{LENGTH_SCOPE} Each person flips a coin or passes it on. The direct answers come from "
    "a model of their own, which was trained nine times as long as the chain. Chance is 50%.",
    paper=Paper(
        WEI,
        "With examples of 2 flips, chains extend to 3 and 4, where standard prompting fails.",
        "differs",
        checked=True,
    ),
)
def test_chains_extend_further(trained, figures):
    """After training on up to 12 coin flips, direct answers still get most questions of 13 and 14
    right. The chain's lead opens further out, at 18."""
    models = trained("coin-flip"), trained("coin-flip-direct")
    question_counts = {12: 30, 13: 50, 14: 50, 18: 100, 24: 30}
    chain_outcomes, direct_outcomes = evaluate_by_length(figures, *models, question_counts)
    figures.chance("chance", 1 / 2)
    figures.rate("chain", chain_outcomes[18])
    figures.rate("direct", direct_outcomes[18])
    figures.rate("chain-13-14", chain_outcomes[13] + chain_outcomes[14])
    assert figures.rate("direct-13-14", direct_outcomes[13] + direct_outcomes[14]).low > 0.60
    assert figures.gain(chain_outcomes[18], direct_outcomes[18]).low > 0


@control("length-coin-flip")
def test_twelve_flips_need_no_chain(trained, figures):
    """On held-out questions of 12 flips, the longest in training, over 90% of the direct answers
    are right."""
    model = trained("coin-flip-direct")
    assert figures.rate("direct", model.right(direct, model.task.test(length=12))).low > 0.90


@limit("length-coin-flip")
def test_far_more_flips_fail(trained, figures):
    """At three times the training length, chains are no longer reliable."""
    model = trained("coin-flip")
    questions = model.task.test(length=36, count=40)
    assert figures.rate("chain", model.right(scratchpad, questions)).value < 0.90


@claim(
    "length-last-letter",
    evidence="trained",
    scope=f"{LENGTH_SCOPE} The answer is each name's last letter. One model is taught both forms. "
    "A direct answer is written letter by letter, so it is a chain already. And the chain's own "
    "last step, joining the letters, is as hard as the whole task.",
    paper=Paper(
        WEI,
        "With examples of 2 words, chains extend to 3 and 4, where standard prompting fails.",
        "differs",
        checked=True,
    ),
)
def test_last_letters_extend_with_or_without_a_chain(trained, figures):
    """On last letters one and two words longer than any in training, chains mostly work, but so do
    direct answers: the chain gains under 10 points."""
    model = trained("last-letter")
    question_counts = {12: 30, 13: 100, 14: 100, 18: 30, 24: 30}
    chain_by_length, direct_by_length = evaluate_by_length(figures, model, model, question_counts)
    chain_outcomes = chain_by_length[13] + chain_by_length[14]
    direct_outcomes = direct_by_length[13] + direct_by_length[14]
    assert figures.rate("chain", chain_outcomes).low > 0.50
    assert figures.rate("direct", direct_outcomes).low > 0.50
    assert figures.gain(chain_outcomes, direct_outcomes).high < 0.10


@control("length-last-letter")
def test_both_forms_work_within_training(trained, figures):
    """On held-out questions of ten words, both forms get over 80% right, so neither is broken."""
    model = trained("last-letter")
    questions = model.task.test(length=10, count=60)
    assert figures.rate("direct", model.right(direct, questions)).low > 0.80
    assert figures.rate("chain", model.right(scratchpad, questions)).low > 0.80


@limit("length-last-letter")
def test_far_more_letters_fail(trained, figures):
    """At twice the training length, chains mostly fail."""
    model = trained("last-letter")
    questions = model.task.test(length=24, count=40)
    assert figures.rate("chain", model.right(scratchpad, questions)).value < 0.50
