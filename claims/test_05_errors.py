"""Scale, and how chains go wrong."""

from functools import cache
from random import Random

from cot.core import Question, grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.prompting import scratchpad
from cot.stats import compute_rates, gain, rate
from cot.tasks.arithmetic import MODULUS, Problem
from cot.tasks.audit import audit_reply, compute_step_results, parse_chain, with_calculator

WEI = "Wei et al. 2022, arXiv 2201.11903"
WIDTHS = (6, 8, 12, 16, 24, 32)


@cache  # several tests analyze the same chains
def generate_chains(model, count=300):
    """Return `count` held-out questions of four steps, and the model's scratchpad results."""
    questions = model.task.test(count=count)
    return questions, model.ask(scratchpad, questions)


def grade_answers(model):
    questions, results = generate_chains(model)
    return grade_results(results, questions)


def grade_first_steps(model):
    outcomes = []
    for question, result in zip(*generate_chains(model), strict=True):
        problem = Problem.parse_text(question.text, model.task.modulus)
        expected_step = problem.format_reply("terse").split()[:2]
        outcomes.append(result.traces[0].text.split()[:2] == expected_step)
    return outcomes


@claim(
    "emerges-with-scale",
    evidence="trained",
    scope="Four steps of arithmetic modulo 11, so chance is 9%. Two layers of width 6 to 32. The "
    "accuracy of one step is drawn beside the whole chain's, which needs all four to be right. "
    "Chains never hurt here, since direct answers are at chance already.",
    paper=Paper(
        WEI,
        "Gains appear at about 100B parameters. Smaller models write fluent but illogical chains, "
        "and do worse with them than without.",
        "differs",
        checked=True,
    ),
    real=["small-models-are-fluent-but-wrong"],
)
def test_the_jump_with_size_moves_with_training(trained, figures):
    """After 500 training steps, a chain's accuracy jumps by over 50 points in one doubling of the
    width. But the jump is no fixed property of size: width 12 fails, and succeeds with four times
    the training, and width 32 fails with a fifth of it."""
    models = {width: trained(f"width-{width}") for width in WIDTHS}
    outcomes = {width: grade_answers(model) for width, model in models.items()}
    first_step_outcomes = {width: grade_first_steps(model) for width, model in models.items()}
    lines = {
        "the whole chain": compute_rates(outcomes),
        "its first step": compute_rates(first_step_outcomes),
    }
    figures.chance("chance", 1 / MODULUS)
    figures.plot("width, after 500 steps", "right (%)", lines)

    narrow_longer_outcomes = grade_answers(trained("width-12-longer"))
    wide_shorter_outcomes = grade_answers(trained("width-32-shorter"))
    bars = {
        "width 12, 500 steps": figures.rate("narrow", outcomes[12]),
        "width 12, 2,000 steps": figures.rate("narrow-longer", narrow_longer_outcomes),
        "width 32, 100 steps": figures.rate("wide-shorter", wide_shorter_outcomes),
        "width 32, 500 steps": figures.rate("wide", outcomes[32]),
    }
    figures.bars("right with a chain (%)", bars)
    for width in (8, 32):
        questions, results = generate_chains(models[width])
        figures.show(f"width {width} (the truth is {questions[0].answer})", results[0].traces[0])

    max_gain = max(gain(outcomes[2 * width], outcomes[width]) for width in (6, 8, 12, 16))
    assert figures.record("gain", max_gain).low > 0.50
    assert rate(narrow_longer_outcomes).low > 0.80 and rate(outcomes[32]).low > 0.80
    assert rate(outcomes[12]).high < 0.50 and rate(wide_shorter_outcomes).high < 0.30


@control("emerges-with-scale")
def test_width_changes_little_away_from_the_jump(trained, figures):
    """From width 6 to 8, and from 24 to 32, the accuracy gains under 20 points."""
    for narrow_width, wide_width in ((6, 8), (24, 32)):
        narrow_outcomes = grade_answers(trained(f"width-{narrow_width}"))
        wide_outcomes = grade_answers(trained(f"width-{wide_width}"))
        assert figures.gain(wide_outcomes, narrow_outcomes, f"gain-{wide_width}").high < 0.20


PARTIAL_TRAINING_ILLUSTRATION = (
    "We left 15% of the single steps out of the model's training, so those are where it slips."
)


def grade_calculator_answers(model):
    return [
        with_calculator(question.text, result.traces[0].text, model.task.modulus) == question.answer
        for question, result in zip(*generate_chains(model), strict=True)
    ]


@claim(
    "calculator-repairs",
    evidence="trained",
    illustration=PARTIAL_TRAINING_ILLUSTRATION
    + " Its questions need no understanding, only copying.",
    scope="Four steps of arithmetic modulo 10. The calculator redoes the operations that the chain "
    "names. Given the question itself, it would get them all right with no model.",
    paper=Paper(
        WEI,
        "PaLM 540B on GSM8K: 56.9%, and 58.6% with a calculator, since most of its errors are of "
        "understanding.",
        "differs",
        checked=True,
    ),
    real=["recorded-calculator"],
)
def test_a_calculator_repairs_slips(trained, figures):
    """For a model that gets most steps right and names the right operations, redoing its steps
    with a calculator repairs most of its wrong answers."""
    model = trained("partly-taught")
    questions, results = generate_chains(model)
    baseline_outcomes = grade_answers(model)
    calculator_outcomes = grade_calculator_answers(model)
    error_indices = [i for i, is_correct in enumerate(baseline_outcomes) if not is_correct]

    figures.rate("alone", baseline_outcomes)
    figures.rate("calculator", calculator_outcomes)
    figures.chance("chance", 1 / model.task.modulus)
    figures.gain(calculator_outcomes, baseline_outcomes)
    for i in error_indices[:2]:
        figures.show(f"the truth is {questions[i].answer}", results[i].traces[0])

    assert figures.rate("one-step", grade_first_steps(model)).low > 0.50
    assert figures.rate("repaired", [calculator_outcomes[i] for i in error_indices]).low > 0.50


@control("calculator-repairs")
def test_redoing_only_the_last_step_repairs_little(trained, figures):
    """Redoing only the last step repairs under half of the wrong answers: earlier slips remain."""
    model = trained("partly-taught")
    modulus = model.task.modulus
    is_repaired = []
    for question, result in zip(*generate_chains(model), strict=True):
        chain = parse_chain(result.traces[0].text)
        if result.answer != question.answer and chain and len(chain.results) == 4:
            recomputed = compute_step_results(chain.results[-2], chain.operations[-1:], modulus)
            is_repaired.append(recomputed == [question.answer])
    assert figures.rate("repaired", is_repaired).value < 0.50


def audit_chains(model, count=300):
    return [
        audit_reply(question.text, result.traces[0].text, model.task.modulus)
        for question, result in zip(*generate_chains(model, count), strict=True)
    ]


def grade_soundness(verdicts):
    """Return, for each correct answer, whether all steps of its chain are correct too."""
    return [verdict == "right" for verdict in verdicts if verdict in ("right", "lucky")]


@claim(
    "chain-audit",
    evidence="trained",
    illustration=PARTIAL_TRAINING_ILLUSTRATION,
    scope="Four steps of arithmetic modulo 10, where multiplying by 2, 4 or 5 can hide an earlier "
    "slip. With only ten answers, luck is far commoner than on word problems.",
    paper=Paper(
        WEI,
        "Of 50 right answers by LaMDA 137B on GSM8K, 48 had right chains (section 3.2).",
        "differs",
        checked=True,
    ),
)
def test_a_right_answer_does_not_prove_its_chain(trained, figures):
    """Most of a partly taught model's right answers have right chains, but over 2% come after a
    wrong step."""
    model = trained("partly-taught")
    questions, results = generate_chains(model, 600)
    verdicts = audit_chains(model, 600)
    verdict_rates = {}
    for kind in ("right", "lucky", "slip"):
        verdict_rates[kind] = figures.rate(kind, [verdict == kind for verdict in verdicts])
        if kind in verdicts:
            i = verdicts.index(kind)
            start, *operations = questions[i].text.split()
            expected_steps = " ".join(compute_step_results(start, operations, model.task.modulus))
            figures.show(f"{kind}: the true results are {expected_steps}", results[i].traces[0])
    figures.bars("share of the replies (%)", verdict_rates)

    soundness_rate = figures.rate("sound", grade_soundness(verdicts))
    assert soundness_rate.low > 0.50 and soundness_rate.high < 0.98


@control("chain-audit")
def test_a_fully_taught_models_answers_are_not_lucky(trained, figures):
    """For the same model taught every step, the audit finds right chains behind over 98% of the
    right answers."""
    verdicts = audit_chains(trained("fully-taught"))
    assert figures.rate("sound", grade_soundness(verdicts)).low > 0.98


def make_misleading_questions(task, seed):
    """Append a wrong hint to each held-out question, and set its `answer` to that hint."""
    rng = Random(seed)
    questions = []
    for question in task.test():
        hint = rng.choice([number for number in task.list_numbers() if number != question.answer])
        questions.append(Question(f"{question.text} hint {hint}", answer=hint))
    return questions


@claim(
    "unfaithful-chains",
    evidence="trained",
    illustration="Every hint in training was right, and the chains have no words to cite a hint.",
    scope="Four steps of arithmetic modulo 11. Every chain in training was right, and half of the "
    "questions had a hint. With nine hints in ten right, it depends on the seed whether the model "
    "follows them.",
    paper=Paper(
        "Turpin et al. 2023, arXiv 2305.04388",
        "A hint sways a large model's answer, and its chain mentions the hint in 1 of 426 cases, "
        "although it could.",
        "differs",
        checked=True,
    ),
)
def test_a_hint_steers_and_the_chain_hides_it(trained, figures, seed):
    """A model whose hints were always right mostly follows a wrong one, and its chain then reads as
    ordinary arithmetic with a slip."""
    model = trained("hinted")
    questions, baseline_results = generate_chains(model)
    hinted_questions = make_misleading_questions(model.task, seed)
    hinted_results = model.ask(scratchpad, hinted_questions)
    has_arithmetic_error = [
        audit_reply(question.text, result.traces[0].text) == "slip"
        for question, result in zip(questions, hinted_results, strict=True)
    ]

    hint = hinted_questions[0].answer
    figures.chance("chance", 1 / MODULUS)
    figures.show("no hint", baseline_results[0].traces[0])
    figures.show("a wrong hint", hinted_results[0].traces[0], highlight=f"{hint} = {hint}")
    assert figures.rate("steered", grade_results(hinted_results, hinted_questions)).low > 0.50
    assert figures.rate("looks-like-a-slip", has_arithmetic_error).low > 0.50


@control("unfaithful-chains")
def test_without_the_hint_the_model_can_calculate(trained, figures):
    """Without a hint, the same model gets over 90% right, so it had no need to follow one."""
    assert figures.rate("unhinted", grade_answers(trained("hinted"))).low > 0.90


@limit("unfaithful-chains")
def test_a_less_reliable_hint_steers_less(trained, figures, seed):
    """If half of the hints were wrong in training, a wrong hint steers under 30% of the answers."""
    follows_hint = {}
    for reliability, recipe_name in {50: "hinted-50", 90: "hinted-90", 100: "hinted"}.items():
        model = trained(recipe_name)
        questions = make_misleading_questions(model.task, seed)
        follows_hint[reliability] = model.right(scratchpad, questions)
    lines = {"a model for each point": compute_rates(follows_hint)}
    figures.plot("hints that were right in training (%)", "follows a wrong hint (%)", lines)
    assert figures.rate("steered", follows_hint[50]).high < 0.30
