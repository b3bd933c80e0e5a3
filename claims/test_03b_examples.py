"""Examples can teach, so it matters which ones we choose."""

from functools import cache
from itertools import batched, islice
from random import Random

import numpy as np

from cot.core import Decoding, Example, Question, Trace, grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.active_prompt import active_prompt
from cot.methods.auto_cot import auto_cot, embed_word_counts
from cot.methods.prompting import generate_greedy_results, prompts_for, scratchpad
from cot.methods.tree import keep_best
from cot.stats import mean
from cot.tasks.prices import ITEMS, MODULUS, STABLE, VOLATILE, bare, total, worked

PRICES_SCOPE = (
    "The market: a two-layer model is trained on pages of sums of three prices, modulo 7. The "
    "prices change from day to day. Each test question has a fresh day and its own examples, and "
    "the model always writes a chain. Chance is 14%. "
)


def generate_few_shot_results(model, questions, shot_sets):
    """Generate a scratchpad reply to `questions[i]` after the examples in `shot_sets[i]`."""
    form = model.task.form
    prompts = []
    for question, shots in zip(questions, shot_sets, strict=True):
        prompts += prompts_for([question], form, form.trigger, shots)
    return generate_greedy_results(model, prompts, form)


def evaluate_few_shot(model, questions, shot_sets):
    return grade_results(generate_few_shot_results(model, questions, shot_sets), questions)


def sample_days_and_questions(task, items, count, rng):
    """Return `count` days (price tables), and for each one held-out question about `items`."""
    days = [task.sample_daily_prices(rng) for _ in range(count)]
    return days, [task.sample_question(rng, items, day) for day in days]


def sample_shot_sets(task, items, days, make_example, seed):
    """Return six examples for each day. Their questions depend only on `items` and `seed`."""
    texts = task.sample_texts(Random(f"examples {seed}"), items, unseen=False)
    return [[make_example(text, day) for text in islice(texts, 6)] for day in days]


@claim(
    "examples-teach",
    evidence="trained",
    scope=PRICES_SCOPE
    + "The questions are about the six items whose prices are new every day. Training "
    "had bare examples too, but the model never learned to use a bare sum, or to give one. So this "
    "compares examples that state the prices with ones that do not.",
    paper=Paper(
        "Wei et al. 2023, arXiv 2303.03846",
        "Large models follow the labels of their examples even where those are flipped. That is "
        "about classification, and not about chains.",
        "differs",
        checked=True,
    ),
)
def test_worked_examples_teach_facts(trained, figures, seed):
    """The model picks up the day's prices from worked examples, which state them, and so gains over
    50 points on the same examples with bare answers. Given another day's examples, it follows
    those."""
    model = trained("prices")
    days, questions = sample_days_and_questions(model.task, VOLATILE, 120, Random(seed))
    wrong_days = days[1:] + days[:1]

    def generate_results(shot_days, make_example):
        shot_sets = sample_shot_sets(model.task, VOLATILE, shot_days, make_example, seed)
        return generate_few_shot_results(model, questions, shot_sets)

    worked_results = generate_results(days, worked)
    bare_results = generate_results(days, bare)
    wrong_day_results = generate_results(wrong_days, worked)
    worked_outcomes = grade_results(worked_results, questions)
    bare_outcomes = grade_results(bare_results, questions)
    wrong_day_outcomes = grade_results(wrong_day_results, questions)
    implied_questions = [
        Question(question.text, total(question.text, day))
        for question, day in zip(questions, wrong_days, strict=True)
    ]

    bars = {
        "worked examples": figures.rate("worked", worked_outcomes),
        "bare examples": figures.rate("bare", bare_outcomes),
        "another day's worked examples": figures.rate("wrong", wrong_day_outcomes),
    }
    figures.chance("chance", 1 / MODULUS)
    figures.bars("right (%)", bars)
    truth = questions[0].answer
    figures.show(f"worked examples (the truth is {truth})", worked_results[0].traces[0])
    figures.show("bare examples", bare_results[0].traces[0])

    assert figures.gain(worked_outcomes, bare_outcomes).low > 0.50
    assert figures.rate("followed", grade_results(wrong_day_results, implied_questions)).low > 0.80


@control("examples-teach")
def test_examples_with_nothing_to_teach_gain_nothing(trained, figures, seed):
    """Worked examples about other items leave the model near chance. And where the usual prices
    hold, it is right after bare examples too, so their format does it no harm."""
    model = trained("prices")
    task = model.task
    rng = Random(seed)
    days, questions = sample_days_and_questions(task, VOLATILE, 80, rng)
    irrelevant_shot_sets = sample_shot_sets(task, STABLE, days, worked, seed)
    irrelevant_outcomes = evaluate_few_shot(model, questions, irrelevant_shot_sets)
    assert figures.rate("irrelevant", irrelevant_outcomes).high < 0.35

    default_days = [task.default_prices] * 60
    easy_questions = [task.sample_question(rng, STABLE, day) for day in default_days]
    bare_shot_sets = sample_shot_sets(task, STABLE, default_days, bare, seed)
    bare_outcomes = evaluate_few_shot(model, easy_questions, bare_shot_sets)
    assert figures.rate("bare-usual-prices", bare_outcomes).low > 0.80


@limit("examples-teach")
def test_the_model_copies_the_prices_and_ignores_the_sums(trained, figures, seed):
    """Worked examples whose totals and answers are random still give over 80%."""
    model = trained("prices")
    rng = Random(seed)
    days, questions = sample_days_and_questions(model.task, VOLATILE, 80, rng)

    def make_corrupted_example(text, day):
        steps = [f"{item} {day[item]} {rng.randrange(MODULUS)}" for item in text.split()]
        return Example(text, f"<think> {' '.join(steps)} = {rng.randrange(MODULUS)}")

    shot_sets = sample_shot_sets(model.task, VOLATILE, days, make_corrupted_example, seed)
    outcomes = evaluate_few_shot(model, questions, shot_sets)
    assert figures.rate("random-totals", outcomes).value > 0.80


@cache  # shared by the claim and its control
def rank_by_disagreement(model, pool, seed):
    """Return all of `pool` in Active-Prompt's order, by descending uncertainty."""
    return model.ask(active_prompt, pool, n=len(pool), seed=seed)


def rank_by_other_measures(model, pool, seed):
    """Return a ranking of `pool` for each of the paper's three other uncertainty measures."""
    rankings = {}
    for measure in ("entropy", "variance"):
        rankings[measure] = model.ask(active_prompt, pool, len(pool), measure, seed)
    # A tiny model cannot state its confidence, so use the negative log-likelihood of its reply.
    uncertainties = [-sum(result.traces[0].logprobs) for result in model.ask(scratchpad, pool)]
    rankings["self-confidence"] = keep_best(pool, uncertainties, len(pool))
    return rankings


def sample_question_pool(task, items, rng):
    """Return distinct training questions about `items`, as candidates for examples."""
    texts = islice(task.sample_texts(rng, items, unseen=False), 400)
    return tuple(dict.fromkeys(texts))


@cache
def sample_annotation_trials(model, seed, sample):
    """Return a pool of questions, and for each trial a day, a question and 40 candidates."""
    rng = Random(seed)
    pool = sample_question_pool(model.task, ITEMS, rng)
    days, questions = sample_days_and_questions(model.task, ITEMS, sample.pick(1000, 60), rng)
    return pool, days, questions, [rng.sample(pool, 40) for _ in days]


def count_volatile_items(text):
    return len(set(text.split()) & set(VOLATILE))


def annotate_candidates(days, candidates, ranking=None):
    """Return four worked examples per day: its top candidates in `ranking`, or random ones."""
    shot_sets = []
    for day, texts in zip(days, candidates, strict=True):
        ranked_texts = sorted(texts, key=ranking.index) if ranking else texts
        shot_sets.append([worked(text, day) for text in ranked_texts[:4]])
    return shot_sets


@claim(
    "active-prompt-uncertainty",
    evidence="trained",
    sample="60 of the 1,000 trials, and only the headline measure. So few cannot show a gain of 5 "
    "points, so it also checks that the ranking finds the items whose prices change.",
    scope=PRICES_SCOPE
    + "Four of 40 candidates are annotated with the day's true prices. The model is "
    "unsure of the six items whose prices we change daily. The headline measure is the paper's "
    "default, the disagreement among ten samples. For self-confidence the paper asks the model, "
    "and finds it poor; we use the probability of the model's own reply.",
    paper=Paper(
        "Diao et al. 2023, arXiv 2302.12246",
        "On GSM8K, annotating the most uncertain questions gives 82.2%, and random ones 78.6%. Its "
        "examples show how to reason, where ours supply facts.",
        "differs",
        checked=True,
    ),
    real=["recorded-votes"],
)
def test_annotating_uncertain_questions_helps_most(trained, figures, seed, sample):
    """Annotating the questions on which the model's samples disagree most gains at least 5 points
    over annotating random ones, and still more over using the model's own chains as the
    examples."""
    model = trained("prices")
    pool, days, questions, candidates = sample_annotation_trials(model, seed, sample)
    rankings = {"disagreement": rank_by_disagreement(model, pool, seed)}
    if not sample.is_small:
        rankings |= rank_by_other_measures(model, pool, seed)
    shot_sets = {}
    for measure, ranking in rankings.items():
        shot_sets[measure] = annotate_candidates(days, candidates, ranking)
    shot_sets["random"] = annotate_candidates(days, candidates)
    replies = [result.traces[0].reply.strip() for result in model.ask(scratchpad, pool)]
    own_chains = dict(zip(pool, replies, strict=True))
    shot_sets["own-chains"] = [
        [Example(text, own_chains[text]) for text, _ in shots]
        for shots in shot_sets["disagreement"]
    ]

    outcomes = {name: evaluate_few_shot(model, questions, shot_sets[name]) for name in shot_sets}
    figures.chance("chance", 1 / MODULUS)
    figures.bars("right (%)", {name: figures.rate(name, outcomes[name]) for name in outcomes})
    (result,) = generate_few_shot_results(model, questions[:1], shot_sets["disagreement"][:1])
    label = f"the most uncertain examples (the truth is {questions[0].answer})"
    figures.show(label, result.traces[0])

    gain = figures.gain(outcomes["disagreement"], outcomes["random"])
    own_gain = figures.gain(outcomes["disagreement"], outcomes["own-chains"], "over-own-chains")
    assert sample.reaches(gain, 0.05) and sample.above(gain, 0)
    assert sample.above(own_gain, gain.value)
    if sample.is_small:
        volatile_counts = [count_volatile_items(text) for text in rankings["disagreement"]]
        quarter = len(volatile_counts) // 4
        top_mean = figures.mean("changing-items-most-uncertain", volatile_counts[:quarter])
        bottom_mean = figures.mean("changing-items-least-uncertain", volatile_counts[-quarter:])
        assert top_mean.low > bottom_mean.high


@control("active-prompt-uncertainty")
def test_the_least_uncertain_questions_help_less(trained, figures, seed, sample):
    """Annotating the questions on which the samples agree most is worse than choosing at random."""
    model = trained("prices")
    pool, days, questions, candidates = sample_annotation_trials(model, seed, sample)
    ranking = rank_by_disagreement(model, pool, seed)[::-1]
    outcomes = evaluate_few_shot(model, questions, annotate_candidates(days, candidates, ranking))
    random_outcomes = evaluate_few_shot(model, questions, annotate_candidates(days, candidates))
    assert sample.below(figures.gain(outcomes, random_outcomes), 0)


@limit("active-prompt-uncertainty", long=True)
def test_knowing_the_world_does_as_well(trained, figures, seed, sample):
    """Whoever knows which prices change needs no samples: annotating the questions with most such
    items gains at least 5 points too."""
    model = trained("prices")
    pool, days, questions, candidates = sample_annotation_trials(model, seed, sample)
    volatile_counts = [count_volatile_items(text) for text in pool]
    ranking = keep_best(pool, volatile_counts, len(pool))
    outcomes = evaluate_few_shot(model, questions, annotate_candidates(days, candidates, ranking))
    random_outcomes = evaluate_few_shot(model, questions, annotate_candidates(days, candidates))
    figures.rate("informed", outcomes)
    assert figures.gain(outcomes, random_outcomes).low >= 0.05


@cache  # shared by the claim and its control
def sample_chains_and_questions(model, seed, sample):
    """Return the model's sampled chains as examples, and test questions, at the default prices."""
    task = model.task
    form = task.form
    rng = Random(seed)
    pool = sample_question_pool(task, STABLE, rng)
    sampling = Decoding(temperature=1.0, max_tokens=form.max_tokens, stop=form.stop, seed=seed)
    replies = model.generate(prompts_for(pool, form, form.trigger), sampling)
    examples = [
        Example(text, trace.reply.strip()) for text, (trace,) in zip(pool, replies, strict=True)
    ]
    question_count = sample.pick(1000, 120)
    return examples, [
        task.sample_question(rng, STABLE, task.default_prices) for _ in range(question_count)
    ]


class ReplayModel:
    """Replays the chains of `examples`, so that all selection strategies use the same chains."""

    def __init__(self, examples):
        self.chains = {f"{text} ?": f" {chain}" for text, chain in examples}

    def generate(self, prompts, decoding):
        replies = []
        for prompt in prompts:
            completion = self.chains[prompt.text].removeprefix(prompt.prefill)
            trace = Trace(prompt, completion, [completion], [], [], "end")
            replies.append([trace.truncate_at_stop(decoding.stop)])
        return replies


def select_auto_cot_shots(pool, form, vectors, seed):
    texts = [example.prompt for example in pool]
    examples, _ = auto_cot(ReplayModel(pool), texts, form, vectors, count=4, seed=seed)
    # Auto-CoT strips the trigger from its examples, but this model's training chains all have it.
    return [Example(text, f"<think> {chain}") for text, chain in examples]


@claim(
    "auto-cot-on-a-tiny-model",
    evidence="trained",
    sample="30 of the 250 pools, with 120 questions.",
    scope=PRICES_SCOPE
    + "Here all prices are the usual ones, so the model needs no examples, and a "
    "wrong one can only mislead it. Its errors come from sampling, and do not cluster as a large "
    "model's do. Questions are alike if they share items. The score of one set of four examples is "
    "mostly luck, so there are 250 pools of 60, with four test questions for each.",
    paper=Paper(
        "Zhang et al. 2022, arXiv 2210.03493",
        "On MultiArith, diverse examples score 92.0%, random ones 86.2%, and the nearest 82.8%.",
        "differs",
        checked=True,
    ),
    real=["auto-cot-diversity"],
)
def test_diverse_examples_do_not_beat_random_ones(trained, figures, seed, sample):
    """A tiny model gets its own sampled chains as examples, some of them wrong. Taking the centre
    of each cluster, as Auto-CoT does, gains under 5 points over taking random ones."""
    model = trained("prices")
    task = model.task
    examples, questions = sample_chains_and_questions(model, seed, sample)
    rng = Random(seed)
    shot_sets = {"diverse": [], "random": [], "nearest": []}
    for pool_questions in batched(questions, 4, strict=True):
        pool = rng.sample(examples, 60)
        vectors = embed_word_counts([example.prompt for example in pool], STABLE)
        diverse_shots = select_auto_cot_shots(pool, task.form, vectors, seed)
        for question in pool_questions:
            similarities = vectors @ embed_word_counts([question.text], STABLE)[0]
            shot_sets["diverse"].append(diverse_shots)
            shot_sets["random"].append(rng.sample(pool, 4))
            shot_sets["nearest"].append(keep_best(pool, similarities, 4))
    shot_sets["no-examples"] = [[] for _ in questions]

    # A pool's four questions are not independent, so the intervals are over per-pool accuracies.
    accuracies = {}
    bars = {}
    for name in shot_sets:
        outcomes = evaluate_few_shot(model, questions, shot_sets[name])
        accuracies[name] = np.reshape(outcomes, (-1, 4)).mean(axis=1)
        bars[name] = figures.record(name, mean(accuracies[name], kind="rate"))
    figures.chance("chance", 1 / MODULUS)
    figures.bars("right (%)", bars)
    is_wrong = [example != worked(example.prompt, task.default_prices) for example in examples]
    figures.show("a wrong example", " ".join(examples[is_wrong.index(True)]))
    figures.record("over-nearest", mean(accuracies["diverse"] - accuracies["nearest"], kind="gain"))
    gain = figures.record("gain", mean(accuracies["diverse"] - accuracies["random"], kind="gain"))

    assert figures.rate("wrong-chains", is_wrong).low > 0.05
    assert sample.below(gain, 0.05)


@control("auto-cot-on-a-tiny-model")
def test_there_was_something_to_gain(trained, figures, seed, sample):
    """The wrong chains do mislead: the same random examples, corrected, gain over 5 points."""
    model = trained("prices")
    examples, questions = sample_chains_and_questions(model, seed, sample)
    rng = Random(seed)
    sampled_shot_sets = [rng.sample(examples, 4) for _ in questions]
    corrected_shot_sets = [
        [worked(text, model.task.default_prices) for text, _ in shots]
        for shots in sampled_shot_sets
    ]
    sampled_outcomes = evaluate_few_shot(model, questions, sampled_shot_sets)
    corrected_outcomes = evaluate_few_shot(model, questions, corrected_shot_sets)
    assert sample.above(figures.gain(corrected_outcomes, sampled_outcomes), 0.05)
