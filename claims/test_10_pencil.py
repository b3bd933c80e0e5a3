"""PENCIL: long thoughts with a short memory."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import exp, log
from statistics import fmean, linear_regression

import numpy as np

from cot.core import Decoding, Prompt
from cot.harness import Paper, claim, control, limit
from cot.methods.prompting import direct
from cot.pencil.rule import (
    RETURN,
    Erasure,
    find_pencil_erasure,
    iterate_contexts,
    longest_context,
    reduce,
)
from cot.pencil.task import make_example, make_question, run_of
from cot.pencil.tasks.puzzles import EinsteinTask
from cot.pencil.tasks.qbf import IndependentQbfs, QbfTask
from cot.pencil.tasks.sat import SatTask
from cot.stats import compute_rates, mean, rate

YANG = "Yang et al. 2025, arXiv 2503.14337"
MODEL = (
    "The model has three layers of width 64, and learned all sizes together from the procedure's "
    "runs. It writes every token itself. Some of its heads start out looking just behind them. "
    "Teacher forcing finds where it would first leave the true run, and it generates freely from "
    "there, until it has written at least half as much again as the true run. "
)
TWINS = (
    "The formulas come in twins: one true and one false, which differ in the signs of one clause. "
    "The intervals take twins as independent, and so are somewhat too narrow. "
)
PLAIN = (
    "The plain chain learned the same runs, with the same model, window and FLOPs, which buy it "
    "fewer tokens. It erases nothing until the window is full. Then it keeps the prompt and the "
    "later half of the rest. If it reaches no answer, it is made to pick one."
)


@cache  # several tests use the same instances, and puzzles are slow to sample
def sample_test_instances(task_type, seed, size, count):
    return task_type(seed).sample(size, count, "test")


def get_all_tokens(instance):
    return [*instance.prompt(), *run_of(instance)]


def measure_max_contexts(task, size, count):
    """Return the maximum context length over `count` instances: plain chain, then PENCIL."""
    # No model is involved, so this can use the train split, which is far faster to sample.
    runs = [get_all_tokens(instance) for instance in task.sample(size, count, "train")]
    return max(len(run) for run in runs), max(longest_context(run) for run in runs)


def show_erasing(figures, task):
    """Plot the context length during one run, and show a short run before and after reduction."""
    (formula,) = task.sample(6, count=1)
    tokens = get_all_tokens(formula)
    lines = {
        "plain chain": {0: 0, len(tokens): len(tokens)},
        "PENCIL": {n: len(context) for n, context in enumerate(iterate_contexts(tokens), 1)},
    }
    figures.plot("tokens so far, on one QBF of 6 variables", "context (tokens)", lines)

    (small_formula,) = task.sample(3, count=1)
    figures.show("a run on 3 variables", " ".join(get_all_tokens(small_formula)), highlight=RETURN)
    figures.show("what is left of it", " ".join(reduce(get_all_tokens(small_formula))))


@claim(
    "pencil-context",
    evidence="exact",
    scope="Each figure is the longest context among 40 QBFs or 10 SAT formulas of a size, or "
    "among 3 puzzles of 5×5. Our procedures write less than the paper's, for instance by checking "
    "a clause as soon as its variables are set, so both lengths are smaller.",
    paper=Paper(
        YANG,
        "At n = 10, QBF: 151,661 to 649 tokens; SAT: 13,804 to 2,507; "
        "the 5×5 puzzle: 151,192 to 3,335.",
        "agrees",
    ),
)
def test_erasing_keeps_the_context_short(figures, seed):
    """For the same thoughts, a plain chain's context grows exponentially with the problem and
    PENCIL's in proportion to it: on QBF with 10 variables it is over 20 times shorter."""
    sizes = range(3, 11)
    qbf_plain = {}
    qbf_pencil = {}
    sat_plain = {}
    sat_pencil = {}
    for n in sizes:
        qbf_plain[n], qbf_pencil[n] = measure_max_contexts(QbfTask(seed), n, 40)
        sat_plain[n], sat_pencil[n] = measure_max_contexts(SatTask(seed), n, 10)
    puzzle_plain, puzzle_pencil = measure_max_contexts(EinsteinTask(seed), 5, 3)
    growth = exp(linear_regression(sizes, [log(qbf_plain[n]) for n in sizes]).slope)

    figures.exact("qbf-plain", qbf_plain[10])
    figures.exact("qbf-pencil", qbf_pencil[10])
    figures.exact("sat-plain", sat_plain[10])
    figures.exact("sat-pencil", sat_pencil[10])
    figures.exact("puzzle-plain", puzzle_plain)
    figures.exact("puzzle-pencil", puzzle_pencil)
    figures.exact("qbf-growth-per-variable", growth)
    lines = {
        "QBF: plain chain": qbf_plain,
        "QBF: PENCIL": qbf_pencil,
        "SAT: plain chain": sat_plain,
        "SAT: PENCIL": sat_pencil,
    }
    figures.plot("variables", "longest context (tokens)", lines, log="y")
    show_erasing(figures, QbfTask(seed))

    assert qbf_plain[10] > 20 * qbf_pencil[10]
    assert sat_plain[10] > 5 * sat_pencil[10]
    assert puzzle_plain > 5 * puzzle_pencil
    assert growth > 1.4
    for max_lengths in (qbf_pencil, sat_pencil):
        per_variable = [max_lengths[n] / n for n in sizes]
        assert max(per_variable) < 1.25 * min(per_variable)


@cache
def score_test_set(trained_model, size, count):
    task = trained_model.task
    return score_model(trained_model, sample_test_instances(type(task), task.seed, size, count))


def score_model(trained_model, instances):
    """Return whether each answer is correct, and whether each run matches the procedure's."""
    from cot.pencil.baselines import get_answer_choices
    from cot.pencil.scoring import score_instances

    # Only the plain-chain baseline gets a forced choice.
    choices = () if trained_model.recipe.erasing else get_answer_choices(instances[0])
    scores = score_instances(trained_model.model, instances, choices)
    is_correct, is_exact_match = zip(*scores, strict=True)
    return is_correct, is_exact_match


@cache
def check_exact_matches(trained_model, instances):
    """Return whether greedy decoding would match each reference run, whose answer is correct.

    This uses only teacher forcing. Generating after a mismatch is too slow for a sample.
    """
    from cot.pencil.teacher_forcing import find_first_mismatches

    examples = [make_example(instance) for instance in instances]
    answers = [example.completion.split()[-1] for example in examples]
    assert answers == [instance.truth() for instance in instances]
    return [index is None for index in find_first_mismatches(trained_model.model, examples)]


def measure_exact_matches(trained_model, size, count):
    task = trained_model.task
    instances = sample_test_instances(type(task), task.seed, size, count)
    return check_exact_matches(trained_model, tuple(instances))


def assert_accuracy(trained_model, size, figures, sample, sample_count, min_accuracy):
    """Score 200 test instances. A sample checks only the exact-match rate of `sample_count`."""
    if sample.is_small:
        is_exact_match = measure_exact_matches(trained_model, size, sample_count)
    else:
        is_correct, is_exact_match = score_test_set(trained_model, size, 200)
    exact_match_rate = figures.rate("token-for-token", is_exact_match)
    parameters = trained_model.model.network.parameters()
    parameter_count = figures.exact("weights", sum(parameter.numel() for parameter in parameters))
    assert parameter_count < 200_000
    if sample.is_small:
        assert sample.reaches(exact_match_rate, 0.95)
    else:
        show_shortest_run(trained_model, size, figures)
        assert figures.rate("accuracy", is_correct).value >= min_accuracy


def compare_exact_matches(trained, figures, name, size, count):
    """Return PENCIL's exact-match rate minus the plain chain's."""
    erasing = measure_exact_matches(trained(name), size, count)
    plain = measure_exact_matches(trained(f"{name}-plain"), size, count)
    figures.rate("token-for-token", erasing)
    figures.rate("plain-token-for-token", plain)
    return figures.gain(erasing, plain, "token-for-token-gap")


def show_shortest_run(trained_model, size, figures):
    """Generate one run from start to end, as a check on teacher forcing itself."""
    _, is_exact_match = score_test_set(trained_model, size, 200)
    instances = sample_test_instances(type(trained_model.task), trained_model.task.seed, size, 200)
    runs = [list(run_of(instance)) for instance in instances]
    i = runs.index(min(runs, key=len))
    prompt = Prompt(" ".join(instances[i].prompt()))
    ((trace,),) = trained_model.generate([prompt], Decoding(max_tokens=2 * len(runs[i])))
    assert (trace.text.split() == runs[i]) == is_exact_match[i]
    figures.show(f"generated freely (the truth is {instances[i].truth()})", trace, RETURN)


def measure_cheap_baselines(direct_model, size, figures, count, training_count):
    """Return the accuracies of the direct-answer model and of the surface-feature classifier.

    The classifier is trained on `training_count` instances, and is omitted if that is 0.
    """
    from cot.pencil.baselines import predict_from_features

    task = direct_model.task
    instances = sample_test_instances(type(task), task.seed, size, count)
    questions = [make_question(instance) for instance in instances]
    direct_accuracy = figures.rate("no-chain", direct_model.right(direct, questions))
    if not training_count:
        return [direct_accuracy]
    predictions = predict_from_features(task.sample(size, training_count, "train"), instances)
    is_correct = [
        prediction == question.answer
        for prediction, question in zip(predictions, questions, strict=True)
    ]
    return [direct_accuracy, figures.rate("surface", is_correct)]


def measure_one_pass_baseline(task_type, seed, size, figures):
    from cot.pencil.baselines import predict_in_one_pass

    instances = sample_test_instances(task_type, seed, size, 200)
    is_correct = [predict_in_one_pass(instance) == instance.truth() for instance in instances]
    return figures.rate("one-pass", is_correct)


def compare_with_plain_chain(trained, figures, name, counts, sample):
    """Return PENCIL's outcomes and the plain chain's, on `counts[size]` instances of each size."""
    erasing = trained(name)
    plain = trained(f"{name}-plain")
    if not sample.is_small:  # counting FLOPs takes seconds
        plain_flops = plain.recipe.estimate_training_flops()
        flops_ratio = plain_flops / erasing.recipe.estimate_training_flops()
        assert 0.98 < figures.exact("plain-flops-ratio", flops_ratio) < 1.05

    outcomes = []
    for label, trained_model in (("pencil", erasing), ("plain", plain)):
        is_correct = {
            size: score_test_set(trained_model, size, count)[0] for size, count in counts.items()
        }
        for size in counts:
            figures.rate(f"{label}-{size}", is_correct[size])
        outcomes.append(is_correct)
    return outcomes


def plot_against_plain(figures, x_label, erasing, plain, chance):
    lines = {
        "PENCIL": compute_rates(erasing),
        "plain chain": compute_rates(plain),
        "chance": {size: chance(size) for size in plain},
    }
    figures.plot(x_label, "right (%)", lines)


@claim(
    "pencil-qbf",
    evidence="trained",
    sample="teacher forcing on 20 of the 200 formulas. The control has only the model with no "
    "chain, on the same 20.",
    scope=f"{MODEL}{TWINS}A formula of n variables has 2n clauses. The prompt puts each clause "
    "after the quantifier of its last variable, and the procedure checks it there. "
    "`pencil-crossover` has the plain chain.",
    paper=Paper(YANG, "QBF at n = 10, with 10.6M parameters: 100% with PENCIL.", "agrees"),
)
def test_pencil_decides_qbf(trained, figures, sample):
    """A model of under 200,000 weights, erasing as it goes, decides at least 99% of unseen QBFs
    of 10 variables."""
    figures.chance("chance", 1 / 2)
    assert_accuracy(trained("qbf"), 10, figures, sample, sample_count=20, min_accuracy=0.99)


@control("pencil-qbf")
def test_counting_does_not_decide_twin_qbfs(trained, figures, sample):
    """A model with no chain, and a guess from surface features, are within 10 points of chance."""
    count, training_count = sample.pick((2000, 2000), (20, 0))
    direct_model = trained("qbf-direct")
    for baseline in measure_cheap_baselines(direct_model, 10, figures, count, training_count):
        assert sample.above(baseline, 0.40) and sample.below(baseline, 0.60)


@limit("pencil-qbf", long=True)
def test_counting_decides_independent_qbfs(trained, figures):
    """It takes twins to show this. On true and false formulas that are drawn independently, the
    same two rivals are right over 80% of the time."""
    direct_model = trained("qbf-independent-direct")
    assert isinstance(direct_model.task, IndependentQbfs)
    baselines = measure_cheap_baselines(direct_model, 10, figures, count=400, training_count=1000)
    for baseline in baselines:
        assert baseline.low > 0.80


@limit("pencil-qbf", long=True)
def test_most_qbfs_need_no_search(figures, seed):
    """Search is needed only for the hardest twins: one greedy pass decides 65 to 90% of them."""
    assert 0.65 < measure_one_pass_baseline(QbfTask, seed, 10, figures).value < 0.90


@claim(
    "pencil-sat",
    evidence="trained",
    sample="teacher forcing on 20 of the 200 formulas. The plain chain gets 4 formulas each of 3 "
    "and 4 variables, and the model with no chain 20 of 10.",
    scope=f"{MODEL}{TWINS}A formula of n variables has 4.3n clauses. {PLAIN} Each summary "
    "restates the values, so it survives that far better than the paper's plain chain.",
    paper=Paper(
        YANG,
        "SAT at n = 10, with 10.6M parameters: at least 99% against 50% for the plain chain.",
        "differs",
    ),
)
def test_pencil_decides_sat(trained, figures, sample):
    """A model of under 200,000 weights decides at least 99% of unseen 3-SAT formulas of 10
    variables, by DPLL."""
    assert_accuracy(trained("sat"), 10, figures, sample, sample_count=20, min_accuracy=0.99)


@control("pencil-sat")
def test_a_plain_chain_keeps_up_on_sat(trained, figures, sample):
    """A plain chain decides at least 95% at 3 and 4 variables, where its runs fit the window.
    Unlike the paper's, it still decides over 80% at 10."""
    counts = sample.pick({3: 200, 4: 200, 6: 40, 10: 100}, {3: 4, 4: 4})
    erasing, plain = compare_with_plain_chain(trained, figures, "sat", counts, sample)
    plot_against_plain(figures, "variables", erasing, plain, lambda size: 50)
    assert sample.reaches(rate(plain[3]), 0.95) and sample.reaches(rate(plain[4]), 0.95)
    if 10 in counts:
        figures.gain(erasing[10], plain[10])
        assert rate(plain[10]).low > 0.80


@control("pencil-sat")
def test_counting_does_not_decide_twin_formulas(trained, figures, sample):
    """A model with no chain, and a guess from surface features, are within 10 points of chance."""
    count, training_count = sample.pick((400, 2000), (20, 0))
    direct_model = trained("sat-direct")
    for baseline in measure_cheap_baselines(direct_model, 10, figures, count, training_count):
        assert sample.above(baseline, 0.40) and sample.below(baseline, 0.60)


@limit("pencil-sat", long=True)
def test_most_formulas_need_no_search(figures, seed):
    """One greedy pass, which never takes a value back, decides 75 to 95% of the twins."""
    assert 0.75 < measure_one_pass_baseline(SatTask, seed, 10, figures).value < 0.95


@claim(
    "pencil-einstein",
    evidence="trained",
    sample="teacher forcing on 5 of the 200 puzzles of 5×5, for PENCIL and the plain chain, and "
    "2 puzzles of each smaller size. The model with no chain gets 8 of 3×3.",
    scope=f"{MODEL}Each puzzle has one solution, and no clue links a person to a pet. The question "
    f"is who keeps the fish, so chance at 5×5 is 20%. {PLAIN}",
    paper=Paper(
        YANG,
        "With 25.2M parameters: 97% against 25% for the plain chain at 5×5, and a tie at 3×3.",
        "agrees",
    ),
)
def test_pencil_solves_einsteins_puzzle(trained, figures, sample):
    """By narrowing, guessing and summarising, a model of under 200,000 weights solves at least 97%
    of unseen 5×5 puzzles, and of 3×3 and 4×4 ones."""
    trained_model = trained("einstein")
    assert_accuracy(trained_model, 5, figures, sample, sample_count=5, min_accuracy=0.97)
    for size in (3, 4):
        is_correct, _ = score_test_set(trained_model, size, sample.pick(200, 2))
        assert sample.reaches(figures.rate(f"accuracy-{size}", is_correct), 0.97)


@control("pencil-einstein")
def test_a_plain_chain_falls_behind_on_puzzles(trained, figures, sample):
    """A plain chain solves at least 95% of the 3×3 puzzles, whose runs mostly fit the window. At
    5×5 it is behind PENCIL."""
    counts = sample.pick({3: 200, 4: 60, 5: 40}, {3: 2})
    erasing, plain = compare_with_plain_chain(trained, figures, "einstein", counts, sample)
    plot_against_plain(figures, "houses", erasing, plain, lambda size: 100 / size)
    assert sample.reaches(rate(plain[3]), 0.95)
    if sample.is_small:
        assert compare_exact_matches(trained, figures, "einstein", 5, count=5).low > 0
    else:
        assert figures.gain(erasing[5], plain[5]).low > 0


@control("pencil-einstein")
def test_counting_does_not_solve_the_puzzles(trained, figures, sample):
    """At 5×5 a model with no chain, and a guess from surface features, are within 10 points of
    chance."""
    size, count, training_count = sample.pick((5, 200, 600), (3, 8, 0))
    direct_model = trained("einstein-direct")
    for baseline in measure_cheap_baselines(direct_model, size, figures, count, training_count):
        if sample.is_small:  # too few instances to bound the baseline's accuracy from above
            assert baseline.low < 1 / size + 0.10
        else:
            assert abs(baseline.value - 1 / size) < 0.10


@limit("pencil-einstein", long=True)
def test_following_the_clues_once_beats_chance(figures, seed):
    """Following the clues outwards from the fish, with no search, solves 25 to 55% at 5×5."""
    assert 0.25 < measure_one_pass_baseline(EinsteinTask, seed, 5, figures).value < 0.55


def compute_mean_key_counts(instances):
    """Return the mean number of keys per generated token: plain chain, then PENCIL."""
    plain = []
    erasing = []
    for instance in instances:
        tokens = get_all_tokens(instance)
        start = len(instance.prompt())
        plain += range(start, len(tokens))
        erasing += [len(context) for context in iterate_contexts(tokens)][start - 1 : -1]
    return fmean(plain), fmean(erasing)


@claim(
    "pencil-crossover",
    evidence="trained",
    sample="10 formulas each of 3 and 4 variables, and teacher forcing of both models on 20 of 10 "
    "variables. The control has those of 20 formulas whose chains fit.",
    scope=f"The task is QBF, and the window 512 tokens. {MODEL}{TWINS}{PLAIN} The attention cost "
    "is that of the true run, in a window that is as long as it needs. This procedure writes each "
    "value once, so a full window loses it. SAT's restates the values, and its gap is smaller.",
    paper=Paper(
        YANG,
        "On QBF the two tie on small formulas; at n = 10 PENCIL has 100% and the plain chain 73%.",
        "agrees",
    ),
)
def test_the_gap_opens_as_chains_outgrow_the_window(trained, figures, sample):
    """While its chains fit the window, at 3 and 4 variables, a plain chain is within 5 points of
    PENCIL. At 10, where almost none fits, it is over 20 points behind."""
    counts = sample.pick({3: 200, 4: 200, 5: 100, 6: 100, 8: 100, 10: 200}, {3: 10, 4: 10, 10: 20})
    # A sample skips generation at size 10, where a diverged plain chain takes seconds.
    generation_counts = sample.pick(counts, {3: 10, 4: 10})
    erasing, plain = compare_with_plain_chain(trained, figures, "qbf", generation_counts, sample)
    gaps = {
        n: figures.gain(erasing[n], plain[n], f"gap-{n}")
        for n in (3, 4, 10)
        if n in generation_counts
    }
    plot_against_plain(figures, "variables", erasing, plain, lambda size: 50)

    trained_model = trained("qbf")
    window = trained_model.recipe.config.window
    fit_rates = {}
    key_counts = {"plain chain": {}, "PENCIL": {}}
    for n, count in counts.items():
        instances = sample_test_instances(QbfTask, trained_model.task.seed, n, count)
        fit_rates[n] = rate(len(get_all_tokens(instance)) < window for instance in instances)
        plain_key_count, pencil_key_count = compute_mean_key_counts(instances[:20])
        key_counts["plain chain"][n] = plain_key_count
        key_counts["PENCIL"][n] = pencil_key_count
    figures.record("fit-4", fit_rates[4])
    figures.record("fit-10", fit_rates[10])
    figures.exact("keys-plain-10", key_counts["plain chain"][10])
    figures.exact("keys-pencil-10", key_counts["PENCIL"][10])
    figures.plot("variables", "fit the window (%)", {"plain chain": fit_rates})
    figures.plot("variables", "tokens read per token", key_counts, log="y")

    assert sample.pick(fit_rates[4].value, fit_rates[4].high) > 0.95
    assert sample.pick(fit_rates[10].value, fit_rates[10].low) < 0.03
    assert sample.below(gaps[3], 0.05) and sample.below(gaps[4], 0.05)
    if sample.is_small:
        gaps[10] = compare_exact_matches(trained, figures, "qbf", 10, count=20)
    assert gaps[10].low > 0.20


@control("pencil-crossover")
def test_the_gap_closes_on_larger_formulas_whose_chains_fit(trained, figures, sample):
    """At 6 variables most chains outgrow the window. On the formulas whose chains fit, the plain
    chain is still right at least 95% of the time."""
    trained_model = trained("qbf-plain")
    formulas = sample_test_instances(QbfTask, trained_model.task.seed, 6, sample.pick(300, 20))
    window = trained_model.recipe.config.window
    fitting = [formula for formula in formulas if len(get_all_tokens(formula)) < window]
    overflowing = [formula for formula in formulas if formula not in fitting]
    fitting_accuracy = figures.rate("fit", score_model(trained_model, fitting)[0])
    if not sample.is_small:
        figures.rate("outgrown", score_model(trained_model, overflowing)[0])
    assert sample.reaches(fitting_accuracy, 0.95) and len(fitting) < len(overflowing)


CURVE_SIZES = (3, 4, 6)  # the sizes that have a dedicated pair of models


def get_learning_curve(trained_model):
    """Return, for each tenth of training, the exact matches among 40 validation runs."""
    (size,) = trained_model.task.sizes
    return [by_size[str(size)] for _, by_size in sorted(trained_model.evaluations.items())]


def assert_curve_ends_at_weights(trained_model, figures, label):
    """Check that the stored curve belongs to the weights, by measuring its last point again."""
    (size,) = trained_model.task.sizes
    instances = trained_model.task.sample(size, 20, "validation")
    is_exact_match = check_exact_matches(trained_model, tuple(instances))
    measured = figures.rate(f"token-for-token-{label}", is_exact_match)
    assert measured.low <= fmean(get_learning_curve(trained_model)[-1][:20]) <= measured.high


def compute_teraflops_curve(trained_model):
    total = trained_model.recipe.estimate_training_flops() / 1e12
    curve = get_learning_curve(trained_model)
    return {total * tenth / 10: rate(outcomes) for tenth, outcomes in enumerate(curve, 1)}


def interpolate_teraflops_to_half(curve):
    """Return the TFLOPs at which the linearly interpolated `curve` first reaches 50%."""
    points = [(0, 0), *((flops, figure.value) for flops, figure in curve.items())]
    for (x0, y0), (x1, y1) in pairwise(points):
        if y1 >= 0.5:
            return x0 + (x1 - x0) * (0.5 - y0) / (y1 - y0)
    raise AssertionError("the exact-match rate never reaches 0.5")


def measure_teraflops_saved(figures, n, erasing, plain):
    curves = {
        "PENCIL": compute_teraflops_curve(erasing),
        "plain chain": compute_teraflops_curve(plain),
    }
    figures.plot(f"training TFLOPs, at {n} variables", "runs reproduced (%)", curves)
    assert 0.98 < max(curves["plain chain"]) / max(curves["PENCIL"]) < 1.05
    teraflops = {label: interpolate_teraflops_to_half(curve) for label, curve in curves.items()}
    pencil_teraflops = figures.exact(f"teraflops-pencil-{n}", teraflops["PENCIL"])
    plain_teraflops = figures.exact(f"teraflops-plain-{n}", teraflops["plain chain"])
    return plain_teraflops - pencil_teraflops


@claim(
    "pencil-learns-faster",
    evidence="trained",
    sample="the leads in the stored curves, without counting FLOPs, and teacher forcing of each "
    "model on 20 of its curve's runs. The control has 4 formulas of 3 variables.",
    scope="The task is QBF. Each size has one model of each kind, from one seed, with a window "
    "that holds its chains. The curves were stored during training: each of their ten points is "
    "the share of 40 validation runs reproduced token for token. The intervals cover the choice "
    "of runs, and not the luck of training.",
    paper=Paper(
        YANG, "At equal FLOPs PENCIL converges faster, and more so on larger problems.", "differs"
    ),
)
def test_pencil_learns_faster(trained, figures, sample):
    """Although its chains fit, a plain chain needs more FLOPs than PENCIL to reproduce half of the
    runs of 6 variables. At 3 and 4 variables, PENCIL has little lead or none."""
    teraflops_saved = {}
    lead = {}
    for n in CURVE_SIZES:
        erasing = trained(f"qbf-{n}")
        plain = trained(f"qbf-{n}-plain")
        if sample.is_small:
            assert_curve_ends_at_weights(erasing, figures, f"pencil-{n}")
            assert_curve_ends_at_weights(plain, figures, f"plain-{n}")
        else:
            teraflops_saved[n] = measure_teraflops_saved(figures, n, erasing, plain)
        pencil_by_run = np.mean(get_learning_curve(erasing), axis=0)
        plain_by_run = np.mean(get_learning_curve(plain), axis=0)
        lead[n] = figures.record(f"mean-lead-{n}", mean(pencil_by_run - plain_by_run, kind="gain"))

    if teraflops_saved:
        assert teraflops_saved[6] > max(0, teraflops_saved[3], teraflops_saved[4])
    assert lead[6].low > 0.15 > max(lead[3].high, lead[4].high)


@control("pencil-learns-faster")
def test_the_plain_chain_is_slower_and_not_broken(trained, figures, sample):
    """Its chains fit at each size. In the end it decides at least 95% of unseen formulas of 3 and 4
    variables, as PENCIL does at every size. At 6 it decides over 75%."""
    count = sample.pick(100, 4)
    for n in sample.pick(CURVE_SIZES, [3]):
        plain = trained(f"qbf-{n}-plain")
        formulas = sample_test_instances(QbfTask, plain.task.seed, n, count)
        max_length = max(len(get_all_tokens(formula)) for formula in formulas)
        assert max_length < plain.recipe.config.window
        for label, trained_model in (("pencil", trained(f"qbf-{n}")), ("plain", plain)):
            is_correct, _ = score_test_set(trained_model, n, count)
            accuracy = figures.rate(f"{label}-{n}", is_correct)
            if trained_model is plain and n == 6:
                assert accuracy.low > 0.75
            else:
                assert sample.reaches(accuracy, 0.95)


def count_reencoded_tokens(model, formula):
    """Solve `formula`. Return the number of tokens that were encoded twice, and the trace."""
    input_token_counts = []

    def record_input_length(network, inputs):
        input_token_counts.append(inputs[0].numel())

    with model.network.register_forward_pre_hook(record_input_length):
        ((trace,),) = model.generate([Prompt(" ".join(formula.prompt()))], Decoding(max_tokens=600))
    # A [RETURN] is never an input, and neither is the last token of a truncated run.
    unencoded_count = trace.text.count(RETURN)
    if trace.stop != "end":
        unencoded_count += 1
    encoded_once_count = trace.prompt_tokens + len(trace.tokens) - unencoded_count
    return sum(input_token_counts) - encoded_once_count, trace


@claim(
    "pencil-cache-reuse",
    evidence="trained",
    scope="Tokens are counted at the network's input, on three QBFs of 4 variables. The share is "
    "larger where answers are long, as the puzzle's summaries are.",
    paper=Paper(
        YANG,
        "After a reduction the cache of the context is kept, and only the answer is encoded again.",
        "agrees",
    ),
)
def test_little_is_encoded_again(trained, figures):
    """After an erasure only the returned answer is encoded again: under 15% as many tokens as are
    generated."""
    trained_model = trained("qbf")
    formulas = trained_model.task.sample(4, count=3)
    runs = [count_reencoded_tokens(trained_model.model, formula) for formula in formulas]
    for formula, (_, trace) in zip(formulas, runs, strict=True):
        assert trace.text.split() == list(run_of(formula))  # so erasing left the cache correct
    reencoded_count = sum(count for count, _ in runs)
    generated_count = sum(len(trace.tokens) for _, trace in runs)

    # This is an exact count, so it has no interval.
    reencoded_fraction = figures.chance("encoded-again", reencoded_count / generated_count)
    for count, trace in runs[:2]:
        figures.show(f"{count} tokens were encoded again", trace, highlight=RETURN)

    assert 0 < reencoded_fraction < 0.15


@control("pencil-cache-reuse")
def test_without_the_kept_cache_much_is_encoded_again(trained, figures):
    """If each erasure throws the whole cache away, the same run encodes more tokens again than it
    generates."""

    def find_uncached_erasure(context, prompt_length):
        """Produce the same context as PENCIL's rule, but invalidate the whole KV cache."""
        erasure = find_pencil_erasure(context)
        if erasure is None:
            return None
        return Erasure(prefix_length=0, suffix=[*context[: erasure.prefix_length], *erasure.suffix])

    trained_model = trained("qbf")
    (formula,) = trained_model.task.sample(3, count=1)
    uncached_model = replace(trained_model.model, rule=find_uncached_erasure)
    reencoded_count, trace = count_reencoded_tokens(uncached_model, formula)
    assert figures.exact("times-generated", reencoded_count / len(trace.tokens)) > 1
