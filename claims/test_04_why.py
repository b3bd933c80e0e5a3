"""Why a chain helps, and what in it does the work."""

from functools import cache

from cot.core import grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.prompting import plain
from cot.stats import compute_rates, gain, rate

WEI = "Wei et al. 2022, arXiv 2201.11903"
CUPS_SCOPE = (
    "The shell game: a ball lies under one of five cups, and the model must find it after some "
    "swaps. Chance is 20%. Each style of reply has its own model, of width 48. The chain's had 600 "
    "training steps, and the others 4,000. "
)
SWAP_COUNTS = (2, 4, 6, 8, 10)


@cache  # several claims compare the same models
def generate_results(model, length):
    """Return held-out questions of `length` steps, and the model's results on them."""
    questions = model.task.test(length, count=300)
    return questions, model.ask(plain, questions)


def evaluate_model(model, length):
    questions, results = generate_results(model, length)
    return grade_results(results, questions)


def compute_accuracy_by_length(model):
    return compute_rates({length: evaluate_model(model, length) for length in SWAP_COUNTS})


def show_first_result(figures, label, model, length=10):
    questions, results = generate_results(model, length)
    figures.show(f"{label} (the truth is {questions[0].answer})", results[0].traces[0])


@claim(
    "serial-depth",
    evidence="trained",
    scope=CUPS_SCOPE
    + "Each swap depends on the one before it, and a direct answer must do them all in "
    "one pass through the layers. Direct answers still improve slowly with more training, so this "
    "shows what is hard to learn, and is no proof of what is impossible.",
    paper=Paper(
        "Li et al. 2024, arXiv 2402.12875",
        "With no chain, a transformer needs great depth to compose permutations, and little for "
        "addition modulo p. With a chain, a shallow one does both.",
        "agrees",
        checked=True,
    ),
    real=["recorded-harder-gains-more"],
)
def test_a_chain_stands_in_for_depth(trained, figures):
    """Following a ball through swaps, direct answers reach further with two layers than with one,
    and with four than with two. After 4,000 training steps all are below 70% at ten swaps, where
    two layers with a chain get at least 99% after 600."""
    models = {
        "direct-1": trained("cups-direct-1-layer"),
        "direct-2": trained("cups-direct"),
        "direct-4": trained("cups-direct-4-layers"),
        "chain": trained("cups-chain"),
    }
    labels = ["direct, 1 layer", "direct, 2 layers", "direct, 4 layers", "chain, 2 layers"]
    lines = {}
    for label, model in zip(labels, models.values(), strict=True):
        lines[label] = compute_accuracy_by_length(model)
    figures.chance("chance", 1 / 5)
    figures.plot("swaps", "right (%)", lines)
    show_first_result(figures, "four layers, directly", models["direct-4"])
    show_first_result(figures, "two layers, with a chain", models["chain"])

    ten_swap_accuracy = {}
    outcomes = {}  # over all lengths
    for name, model in models.items():
        ten_swap_accuracy[name] = figures.rate(name, evaluate_model(model, 10))
        outcomes[name] = []
        for length in SWAP_COUNTS:
            outcomes[name] += evaluate_model(model, length)
    assert figures.gain(outcomes["direct-2"], outcomes["direct-1"], "second-layer").low > 0
    assert figures.gain(outcomes["direct-4"], outcomes["direct-2"], "two-more-layers").low > 0
    # The baseline must pass the easy case.
    assert rate(evaluate_model(models["direct-2"], 2)).value >= 0.95
    assert max(ten_swap_accuracy[name].high for name in ("direct-1", "direct-2", "direct-4")) < 0.70
    assert ten_swap_accuracy["chain"].value >= 0.99


@control("serial-depth")
def test_sums_need_no_chain(trained, figures):
    """On ten additions modulo 5, which can be done in any order, two layers answer over 90%
    directly."""
    assert figures.rate("direct-sums", evaluate_model(trained("sums-direct"), 10)).value > 0.90


@limit("serial-depth")
def test_direct_answers_improve_slowly(trained, figures):
    """Four times the training helps direct answers, but leaves two layers below 60% at ten
    swaps."""
    longer_model = trained("cups-direct-longer")
    baseline = trained("cups-direct")
    lines = {
        "direct, 4,000 steps": compute_accuracy_by_length(baseline),
        "direct, 16,000 steps": compute_accuracy_by_length(longer_model),
    }
    figures.plot("swaps", "right (%)", lines)
    longer_outcomes = evaluate_model(longer_model, 10)
    assert figures.gain(longer_outcomes, evaluate_model(baseline, 10)).value > 0
    assert figures.rate("direct-2", longer_outcomes).high < 0.60


@claim(
    "harder-gains-more",
    evidence="trained",
    scope=CUPS_SCOPE
    + "Here the baseline is our best of two layers, with 16,000 steps. A quarter of the "
    "500 questions of two swaps are held out.",
    paper=Paper(
        WEI,
        "With chains, PaLM 540B gains nothing on the one-step problems of SingleOp, and 39 points "
        "on GSM8K.",
        "agrees",
        checked=True,
    ),
    real=["recorded-harder-gains-more"],
)
def test_harder_problems_gain_more(trained, figures):
    """Against a model trained only to answer directly, a chain gains under 5 points on two swaps,
    and over 40 on ten."""
    chain_model = trained("cups-chain")
    baseline = trained("cups-direct-longer")
    gains = {}
    for length in SWAP_COUNTS:
        gains[length] = gain(evaluate_model(chain_model, length), evaluate_model(baseline, length))
    figures.plot("swaps", "gain from a chain (points)", {"chain against direct": gains})
    show_first_result(figures, "two swaps", chain_model, length=2)
    show_first_result(figures, "ten swaps", chain_model)

    two_swap_gain = figures.record("gain-two-swaps", gains[2])
    assert two_swap_gain.low > -0.05 and two_swap_gain.high < 0.05
    assert figures.record("gain", gains[10]).low > 0.40


@control("harder-gains-more")
def test_length_alone_leaves_nothing_to_gain(trained, figures):
    """Ten additions are as long as ten swaps, and direct answers on them leave under 10 points to
    gain."""
    assert figures.rate("direct-sums", evaluate_model(trained("sums-direct"), 10)).value > 0.90


def measure_ablation_gains(trained, figures, recipe_name, figure_name):
    """Return the gains over direct answers on ten swaps: the recipe's, then the full chain's."""
    model = trained(recipe_name)
    outcomes = {
        "direct": evaluate_model(trained("cups-direct"), 10),
        figure_name: evaluate_model(model, 10),
        "chain": evaluate_model(trained("cups-chain"), 10),
    }
    accuracies = {name: figures.rate(name, outcomes[name]) for name in outcomes}
    figures.chance("chance", 1 / 5)
    figures.bars("right on ten swaps (%)", accuracies)
    show_first_result(figures, figure_name, model)
    ablation_gain = figures.gain(outcomes[figure_name], outcomes["direct"])
    chain_gain = figures.gain(outcomes["chain"], outcomes["direct"], "chain-gain")
    return ablation_gain, chain_gain


@claim(
    "dots-do-not-help",
    evidence="trained",
    scope=CUPS_SCOPE
    + "Filler adds positions and no depth, and swaps need depth. On tasks whose parts "
    "can be done side by side, filler can help (Pfau et al. 2024).",
    paper=Paper(
        WEI,
        "LaMDA 137B on GSM8K: 6.4% after dots, 6.5% directly, and 14.3% with a chain. The paper "
        "changes the prompt, and not the training.",
        "differs",
        checked=True,
    ),
)
def test_filler_is_no_chain(trained, figures):
    """On ten swaps, a model trained to write dots as long as the chain gets under a quarter of the
    chain's gain."""
    dots_gain, chain_gain = measure_ablation_gains(trained, figures, "cups-dots", "dots")
    _, results = generate_results(trained("cups-dots"), 10)
    has_all_dots = [result.traces[0].text.count(".") == 18 for result in results]
    assert figures.rate("wrote-18-dots", has_all_dots).low > 0.90
    assert dots_gain.high < chain_gain.value / 4


@control("dots-do-not-help")
def test_dots_do_no_harm_on_two_swaps(trained, figures):
    """On two swaps, where no chain is needed, the model is right after its dots."""
    assert figures.rate("dots", evaluate_model(trained("cups-dots"), 2)).low > 0.90


@claim(
    "reasoning-after-answer",
    evidence="trained",
    scope=CUPS_SCOPE
    + "A later chain cannot change an answer that is already written. But it could "
    "teach the model to answer better, so we compare models trained with it and without it.",
    paper=Paper(
        WEI,
        "LaMDA 137B on GSM8K: 6.1% with the reasoning after the answer, 6.5% directly, and 14.3% "
        "with a chain. The paper changes the prompt, and not the training.",
        "differs",
        checked=True,
    ),
)
def test_a_chain_after_the_answer_comes_too_late(trained, figures):
    """On ten swaps, a model trained to write its chain after the answer gets under a quarter of the
    gain of one that writes it first."""
    answer_first_gain, chain_gain = measure_ablation_gains(trained, figures, "cups-after", "after")
    assert answer_first_gain.high < chain_gain.value / 4


@control("reasoning-after-answer")
def test_answering_first_does_no_harm_on_two_swaps(trained, figures):
    """On two swaps, where no chain is needed, the answer that comes first is right."""
    assert figures.rate("after", evaluate_model(trained("cups-after"), 2)).low > 0.90


@claim(
    "equation-only",
    evidence="trained",
    scope=CUPS_SCOPE
    + "Our questions are already formulas, so their equation is only a copy. In the "
    "paper, writing the equation also translates a problem out of words.",
    paper=Paper(
        WEI,
        "LaMDA 137B on GSM8K: 5.4% with the equation alone, 6.5% directly, and 14.3% with a chain.",
        "differs",
        checked=True,
    ),
)
def test_restating_the_question_is_not_enough(trained, figures):
    """On ten swaps, a model trained to copy the question, with no intermediate results, gets under
    a quarter of the chain's gain."""
    copy_gain, chain_gain = measure_ablation_gains(trained, figures, "cups-copy", "equation")
    assert copy_gain.high < chain_gain.value / 4


@control("equation-only")
def test_the_copy_is_enough_on_two_swaps(trained, figures):
    """On two swaps, where no chain is needed, the model is right after its copy."""
    assert figures.rate("equation", evaluate_model(trained("cups-copy"), 2)).low > 0.90
