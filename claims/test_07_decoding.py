"""Chains without a prompt: sampled, found by branching, forced, or learned from rewards."""

from functools import cache
from random import Random
from statistics import fmean

from cot.core import Decoding, grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.budget_forcing import budget_forcing
from cot.methods.cot_decoding import (
    compute_path_confidence,
    cot_decoding,
    select_answer_by_confidence,
)
from cot.methods.prompting import plain, prompts_for, scratchpad
from cot.methods.self_consistency import compute_weighted_vote, self_consistency
from cot.stats import compute_rates, mean, rate
from cot.tasks.cups import CUPS, MAX_MOVE_COUNT
from cot.voting import plurality

SKIPPING_SCOPE = (
    "The shell game: a ball lies under one of five cups, and the model must find it after ten "
    "swaps. Chance is 20%. A note says where the ball is after one swap. The model has two layers, "
    "and was trained on correct texts by writers who leave out some or all of the notes. "
)
SAMPLE_COUNT = 40


def get_test_questions(model):
    return model.task.test(count=150)


@cache  # three claims analyze the same samples
def run_self_consistency(model, seed):
    questions = get_test_questions(model)
    return model.ask(self_consistency, questions, n=SAMPLE_COUNT, temperature=1.0, seed=seed)


def iterate_answers(model, results):
    """Yield, for each test question, the answers of its traces and the expected answer."""
    for result, question in zip(results, get_test_questions(model), strict=True):
        yield [model.task.form.answer(trace) for trace in result.traces], question.answer


def grade_selection(model, results, select_answer):
    """Return, for each test question, whether `select_answer(its traces' answers)` is correct."""
    pairs = iterate_answers(model, results)
    return [select_answer(answers) == expected for answers, expected in pairs]


def compute_sample_accuracies(model, seed):
    """Return each question's fraction of correct samples. The mean is one sample's accuracy."""
    pairs = iterate_answers(model, run_self_consistency(model, seed))
    return [answers.count(expected) / SAMPLE_COUNT for answers, expected in pairs]


def grade_vote(model, sample_count, seed):
    """Grade the plurality of each question's first `sample_count` samples."""
    results = run_self_consistency(model, seed)
    return grade_selection(model, results, lambda answers: plurality(answers[:sample_count]))


@claim(
    "self-consistency",
    evidence="trained",
    scope=SKIPPING_SCOPE
    + "A sample that writes enough notes is right, and the others scatter. Greedy "
    "decoding writes none. The vote costs 40 replies, and one forced chain does better at far "
    "less cost: see thinking-longer-helps.",
    paper=Paper(
        "Wang et al. 2022, arXiv 2203.11171",
        "PaLM 540B on GSM8K: 56.5% with one greedy chain, and 74.4% with a vote of 40. There "
        "greedy decoding writes a full chain too.",
        "differs",
        checked=True,
    ),
    real=["recorded-votes"],
)
def test_a_vote_beats_one_sample(trained, figures, seed):
    """For a model whose training texts were all correct, a vote of 40 sampled replies beats one
    sample by at least 30 points, and beats greedy decoding too."""
    model = trained("cups-skipping")
    questions = get_test_questions(model)
    results = run_self_consistency(model, seed)
    vote_outcomes = grade_results(results, questions)
    sample_accuracies = compute_sample_accuracies(model, seed)
    greedy_outcomes = model.right(plain, questions)
    weighted_outcomes = [
        compute_weighted_vote(result.traces, model.task.form) == question.answer
        for result, question in zip(results, questions, strict=True)
    ]

    figures.record("one-sample", mean(sample_accuracies, kind="rate"))
    figures.rate("vote", vote_outcomes)
    figures.rate("weighted", weighted_outcomes)
    figures.rate("greedy", greedy_outcomes)
    outcomes_by_count = {n: grade_vote(model, n, seed) for n in (1, 3, 9)}
    outcomes_by_count[SAMPLE_COUNT] = vote_outcomes
    lines = {
        "a vote": compute_rates(outcomes_by_count),
        "greedy decoding": dict.fromkeys(outcomes_by_count, rate(greedy_outcomes)),
    }
    figures.chance("chance", 1 / len(CUPS))
    figures.plot("sampled replies", "right (%)", lines, log="x")
    for trace in results[0].traces[:3]:
        figures.show(f"a sample (the truth is {questions[0].answer})", trace)

    pairs = zip(vote_outcomes, sample_accuracies, strict=True)
    gains = [outcome - accuracy for outcome, accuracy in pairs]
    assert figures.record("gain", mean(gains, kind="gain")).low >= 0.30
    assert figures.gain(vote_outcomes, greedy_outcomes, "over-greedy").low > 0


@control("self-consistency")
def test_a_vote_over_direct_answers_stays_near_chance(trained, figures, seed):
    """The same vote over direct answers stays below 40%: samples alone are not what helps."""
    model = trained("cups-skipping")
    questions = get_test_questions(model)
    form = model.task.form
    prompts = prompts_for(questions, form, form.cue)
    results = self_consistency(model, prompts, form, n=SAMPLE_COUNT, temperature=1.0, seed=seed)
    assert figures.rate("vote", grade_results(results, questions)).high < 0.40


@limit("self-consistency")
def test_a_vote_along_one_path_gains_nothing(trained, figures, seed):
    """Where every sample must take the same steps, a model in whose arithmetic we left gaps gains
    nothing from a vote: it stays within 5 points of greedy decoding."""
    model = trained("partly-taught")
    questions = model.task.test(count=300)
    vote_outcomes = model.right(self_consistency, questions, n=15, temperature=1.0, seed=seed)
    greedy_outcomes = model.right(scratchpad, questions)
    assert figures.rate("greedy", greedy_outcomes).high < 0.95  # rules out a ceiling effect
    gain = figures.gain(vote_outcomes, greedy_outcomes)
    assert gain.low > -0.05 and gain.high < 0.05


@cache
def run_cot_decoding(model):
    return model.ask(cot_decoding, get_test_questions(model), k=10)


def has_chain(trace):
    return not trace.text.lstrip().startswith("=")


@claim(
    "cot-decoding",
    evidence="trained",
    scope=SKIPPING_SCOPE
    + "The ten first tokens are the = of a direct answer, and the nine swaps at "
    "which a chain can begin. A chain that begins late has skipped too much, and is mostly wrong. "
    "The single most confident path does far worse than confidence summed over the paths.",
    paper=Paper(
        "Wang and Zhou 2024, arXiv 2402.10200",
        "PaLM-2 L on GSM8K with no prompt: 34.8% greedy, 63.2% by the most confident of ten "
        "branches, and 64.1% with confidence summed.",
        "differs",
        checked=True,
    ),
)
def test_chains_hide_among_the_other_first_tokens(trained, figures, seed):
    """With no prompt, greedy decoding answers directly. Branching on the ten likeliest first tokens
    finds chains, many of them wrong, and summing each answer's confidence gains at least 40 points
    over greedy decoding and beats a random branch."""
    model = trained("cups-skipping")
    questions = get_test_questions(model)
    form = model.task.form
    results = run_cot_decoding(model)
    pairs = list(zip(results, questions, strict=True))
    outcomes = {
        "greedy": grade_selection(model, results, lambda answers: answers[0]),
        "random-branch": grade_selection(model, results, Random(seed).choice),
        "plain-vote": grade_selection(model, results, plurality),
        "best-path": [
            select_answer_by_confidence(result.traces, form, summed=False) == question.answer
            for result, question in pairs
        ],
        "summed": grade_results(results, questions),
    }
    figures.chance("chance", 1 / len(CUPS))
    figures.bars("right (%)", {name: figures.rate(name, outcomes[name]) for name in outcomes})
    for path in results[0].traces[:4]:
        confidence = compute_path_confidence(path, form)
        figures.show(f"confidence {confidence:.2f} (the truth is {questions[0].answer})", path)
    is_chain_wrong = [
        form.answer(path) != question.answer
        for result, question in pairs
        for path in result.traces
        if has_chain(path)
    ]
    greedy_has_chain = [has_chain(result.traces[0]) for result in results]

    assert figures.rate("greedy-thinks", greedy_has_chain).high < 0.1
    assert figures.rate("wrong-chains", is_chain_wrong).low > 0.25
    assert figures.gain(outcomes["summed"], outcomes["greedy"]).low >= 0.40
    assert figures.gain(outcomes["summed"], outcomes["random-branch"], "over-random").low > 0


@control("cot-decoding")
def test_the_least_confident_path_is_mostly_wrong(trained, figures):
    """Choosing the least confident of the same ten paths stays below 40%."""
    model = trained("cups-skipping")
    form = model.task.form
    outcomes = []
    for result, question in zip(run_cot_decoding(model), get_test_questions(model), strict=True):
        selected_path = min(result.traces, key=lambda path: compute_path_confidence(path, form))
        outcomes.append(form.answer(selected_path) == question.answer)
    assert figures.rate("least-confident", outcomes).high < 0.40


@limit("cot-decoding")
def test_here_confidence_is_not_needed(trained, figures):
    """In this world the longest of the ten paths is right over 90% of the time, so confidence is
    not the only way to choose, nor the simplest."""
    model = trained("cups-skipping")
    outcomes = []
    for result, question in zip(run_cot_decoding(model), get_test_questions(model), strict=True):
        longest_path = max(result.traces, key=lambda path: len(path.tokens))
        outcomes.append(model.task.form.answer(longest_path) == question.answer)
    assert figures.rate("longest", outcomes).low > 0.90


def make_note_prefixes(count):
    """Return the prefixes, such as " @5", of `count` notes evenly spaced over the swaps."""
    return [f" @{round(MAX_MOVE_COUNT * i / (count + 1))}" for i in range(1, count + 1)]


@claim(
    "thinking-longer-helps",
    evidence="trained",
    scope=SKIPPING_SCOPE
    + "We write the number of each step, evenly spaced, and the model writes where "
    "the ball is. All of a reply's tokens are counted, ours too. The budget ends at a note for "
    "every swap, since the task has no more to think about.",
    paper=Paper(
        "Muennighoff et al. 2025, arXiv 2501.19393",
        'Accuracy rises with a budget that is forced by appending "Wait", and faster than with '
        "votes. Their model is not told where to put its steps.",
        "differs",
        checked=True,
    ),
)
def test_accuracy_rises_with_a_forced_budget(trained, figures, seed):
    """With the weights fixed, accuracy rises with the number of evenly spaced notes that we force,
    by over 50 points from none to a note for each swap. That chain beats a vote that spends at
    least as many tokens."""
    model = trained("cups-skipping")
    questions = get_test_questions(model)
    truth = questions[0].answer
    forced_outcomes = {}  # by token count
    for note_count in (0, 1, 2, 4, 9):
        prefixes = make_note_prefixes(note_count)
        results = model.ask(budget_forcing, questions, prefixes, thought_tokens=1)
        token_count = 2 * note_count + 2  # two for each note, and two for the answer
        forced_outcomes[token_count] = grade_results(results, questions)
        figures.show(f"{note_count} notes (the truth is {truth})", results[0].traces[-1])
    vote_outcomes = {}  # by mean token count
    for sample_count in (1, 2, 3, 4, 9, SAMPLE_COUNT):
        token_counts = [
            sum(len(trace.tokens) for trace in result.traces[:sample_count])
            for result in run_self_consistency(model, seed)
        ]
        vote_outcomes[fmean(token_counts)] = grade_vote(model, sample_count, seed)
    lines = {
        "one longer chain": compute_rates(forced_outcomes),
        "more votes": compute_rates(vote_outcomes),
    }
    figures.chance("chance", 1 / len(CUPS))
    figures.plot("tokens in the replies", "right (%)", lines, log="x")

    accuracies = {}
    for token_count, outcomes in forced_outcomes.items():
        accuracies[token_count] = figures.rate(f"forced-{token_count}", outcomes)
    vote_token_count = min(token_count for token_count in vote_outcomes if token_count >= 20)
    figures.exact("vote-tokens", vote_token_count)
    figures.rate("vote", vote_outcomes[vote_token_count])
    assert accuracies[2].value < accuracies[10].value <= accuracies[20].value
    assert figures.gain(forced_outcomes[20], forced_outcomes[2]).low > 0.50
    assert figures.gain(forced_outcomes[20], vote_outcomes[vote_token_count], "over-vote").low > 0


@control("thinking-longer-helps")
def test_a_budget_spent_on_one_step_is_no_help(trained, figures):
    """Nine notes that are all about the first swap leave the model below 50%."""
    model = trained("cups-skipping")
    outcomes = model.right(budget_forcing, get_test_questions(model), [" @1"] * 9, thought_tokens=1)
    assert figures.rate("repeated", outcomes).high < 0.50


@limit("thinking-longer-helps")
def test_it_matters_where_the_budget_goes(trained, figures):
    """Four notes that are all on the first four swaps leave the model below 60%."""
    model = trained("cups-skipping")
    questions = get_test_questions(model)
    early_prefixes = [" @1", " @2", " @3", " @4"]
    spaced_prefixes = make_note_prefixes(4)
    early_outcomes = model.right(budget_forcing, questions, early_prefixes, thought_tokens=1)
    spaced_outcomes = model.right(budget_forcing, questions, spaced_prefixes, thought_tokens=1)
    figures.gain(spaced_outcomes, early_outcomes, "loss")
    assert figures.rate("early", early_outcomes).high < 0.60


def sample_reply_lengths(model, seed):
    """Return the token count of one sampled reply to each test question."""
    prompts = prompts_for(get_test_questions(model), model.task.form)
    samples = model.generate(prompts, Decoding(temperature=1.0, seed=seed))
    return [len(trace.tokens) for (trace,) in samples]


@claim(
    "rl-internalises-thinking",
    evidence="trained",
    scope=SKIPPING_SCOPE
    + "Then 200 steps of policy gradient, each on 32 questions with 8 samples. The "
    "model could already write full chains, and the reward makes that its habit. The curves were "
    "measured on held-out questions during training, and are stored with the weights.",
    paper=Paper(
        "DeepSeek-AI 2025, arXiv 2501.12948",
        "Rewarded for right answers, DeepSeek-R1-Zero's replies grow from hundreds to thousands of "
        "tokens as its accuracy rises. Ours only grow to the longest that training had shown.",
        "differs",
        checked=True,
    ),
)
def test_rewards_for_answers_make_chains_longer(trained, figures, seed):
    """A reward for the final answer alone makes the model's sampled chains over 1.5 times as long,
    and greedy decoding gains at least 50 points on questions that were never rewarded."""
    base_model = trained("cups-skipping")
    rl_model = trained("cups-rewarded")
    questions = get_test_questions(rl_model)
    assert set(questions).isdisjoint(rl_model.task.get_training_questions())
    base_results = base_model.ask(plain, questions)
    rl_results = rl_model.ask(plain, questions)
    base_outcomes = grade_results(base_results, questions)
    rl_outcomes = grade_results(rl_results, questions)
    figures.rate("before", base_outcomes)
    figures.rate("after", rl_outcomes)
    figures.chance("chance", 1 / len(CUPS))
    figures.show(f"before (the truth is {questions[0].answer})", base_results[0].traces[0])
    figures.show("after", rl_results[0].traces[0])

    models = {"true rewards": rl_model, "shuffled rewards": trained("cups-rewarded-at-random")}
    for metric, label, aggregate in [("right", "right (%)", rate), ("tokens", "tokens", mean)]:
        lines = {}
        for name, model in models.items():
            evaluations = model.evaluations.items()
            lines[name] = {step: aggregate(evaluation[metric]) for step, evaluation in evaluations}
        figures.plot("steps of reinforcement learning", f"one sample: {label}", lines)

    base_length = figures.mean("tokens-before", sample_reply_lengths(base_model, seed))
    rl_length = figures.mean("tokens-after", sample_reply_lengths(rl_model, seed))
    assert rl_length.low > 1.5 * base_length.high
    assert figures.gain(rl_outcomes, base_outcomes).low >= 0.50


@control("rl-internalises-thinking")
def test_shuffled_rewards_teach_nothing(trained, figures, seed):
    """With each question's rewards shuffled among its replies, the same training does not make the
    chains 1.5 times as long, and gains under 30 points."""
    base_model = trained("cups-skipping")
    rl_model = trained("cups-rewarded-at-random")
    questions = get_test_questions(rl_model)
    rl_length = figures.mean("tokens-after", sample_reply_lengths(rl_model, seed))
    assert rl_length.value < 1.5 * fmean(sample_reply_lengths(base_model, seed))
    gain = figures.gain(rl_model.right(plain, questions), base_model.right(plain, questions))
    assert gain.high < 0.30


def is_valid_chain(task, question, trace):
    """Return whether `trace` has at least four notes, all correct, and the correct answer.

    With five cups, an answer is often correct by chance, and such a chain almost never is.
    """
    ball_positions = task.track_ball(question.text)
    true_notes = {f"@{step} {cup}" for step, cup in enumerate(ball_positions, 1)}
    words = trace.text.partition("=")[0].split()
    notes = {" ".join(words[i : i + 2]) for i in range(0, len(words), 2)}
    return len(notes) >= 4 and notes <= true_notes and task.form.answer(trace) == question.answer


@limit("rl-internalises-thinking")
def test_rewards_find_nothing_that_sampling_could_not(trained, figures, seed):
    """pass@k is the chance that one of k samples is a correctly worked chain. Before any reward,
    pass@40 is already over 95%, so it cannot rise: the rewards make such a chain the usual
    reply."""
    pass_at_k = {}
    for name, recipe_name in {"before": "cups-skipping", "after": "cups-rewarded"}.items():
        model = trained(recipe_name)
        results = run_self_consistency(model, seed)
        is_valid = []  # [question][sample]
        for result, question in zip(results, get_test_questions(model), strict=True):
            is_valid.append([is_valid_chain(model.task, question, path) for path in result.traces])
        pass_at_k[name] = {
            k: [any(row[:k]) for row in is_valid] for k in (1, 2, 4, 8, 16, SAMPLE_COUNT)
        }
        figures.rate(f"pass-1-{name}", pass_at_k[name][1])
        figures.rate(f"pass-40-{name}", pass_at_k[name][SAMPLE_COUNT])
    lines = {f"{name} the rewards": compute_rates(by_k) for name, by_k in pass_at_k.items()}
    figures.plot("samples, k", "one of k is worked out (%)", lines, log="x")
    figures.gain(pass_at_k["after"][SAMPLE_COUNT], pass_at_k["before"][SAMPLE_COUNT])
    assert rate(pass_at_k["before"][SAMPLE_COUNT]).value > 0.95
    assert rate(pass_at_k["before"][1]).high < 0.50 < rate(pass_at_k["after"][1]).low
