"""Voting finds the most likely answer."""

from dataclasses import replace
from math import comb, log
from statistics import fmean

import pytest

from cot.answers import TINY
from cot.core import Decoding, grade_results
from cot.harness import Paper, claim, control
from cot.methods.prompting import direct, prompts_for
from cot.methods.self_consistency import self_consistency
from cot.stats import rate
from cot.voting import plurality, vote_accuracy, vote_limit

TEMPERATURE = 2.0
VOTE_COUNT = 301


def make_direct_prompts(questions):
    return prompts_for(questions, TINY, TINY.cue)


def split_by_top_answer(model, questions):
    """Return 50 questions whose most probable answer is correct, and 50 where it is wrong.

    The split uses log-probabilities, without sampling. The top answer must be twice as probable as
    the second at TEMPERATURE, since a near tie would need thousands of votes.
    """
    top_two = Decoding(n=2, branch=True, max_tokens=1)
    branches = model.generate(make_direct_prompts(questions), top_two)
    top_correct = []
    top_wrong = []
    for question, (first, second) in zip(questions, branches, strict=True):
        if not (first.tokens and second.tokens):
            continue  # one of the two is the end token
        log_ratio = (first.logprobs[0] - second.logprobs[0]) / TEMPERATURE
        if log_ratio <= log(2):
            continue
        if TINY.answer(first) == question.answer:
            top_correct.append(question)
        else:
            top_wrong.append(question)
    return top_correct[:50], top_wrong[:50]


def sample_minority_votes(model, questions, seed):
    """Return (sampled answers, question) for each question where under half are correct."""
    sampling = Decoding(n=VOTE_COUNT, temperature=TEMPERATURE, max_tokens=1, seed=seed)
    samples = model.generate(make_direct_prompts(questions), sampling)
    votes = []
    for question, traces in zip(questions, samples, strict=True):
        answers = [TINY.answer(trace) for trace in traces]
        if answers.count(question.answer) < VOTE_COUNT / 2:
            votes.append((answers, question))
    return votes


def grade_votes(votes, n=VOTE_COUNT):
    """Return, for each vote, whether the plurality of its first `n` answers is correct."""
    return [plurality(answers[:n]) == question.answer for answers, question in votes]


def show_vote(figures, rank_label, vote):
    answers, (text, truth, _) = vote
    label = f"{text}: the truth, {truth}, {rank_label}, and {plurality(answers)} wins"
    preview = " ".join(answer or "?" for answer in answers[:24])
    figures.show(label, f"{preview} ...", highlight=truth)


@pytest.mark.card
@claim(
    "voting-converges-to-plurality",
    evidence="trained",
    scope="The two limits are exact. The model gives 301 direct answers at temperature 2, on "
    "questions where one answer is at least twice as likely as any other.",
    real=["recorded-votes"],
)
def test_a_vote_finds_the_likeliest_answer(trained, figures, seed):
    """A vote converges to the most likely answer, and p > 0.5 is not the condition: a right answer
    at 0.3 against scattered wrong ones wins, and one at 0.45 against a wrong one at 0.55 loses."""
    # Two distributions over answers. Index 0 is the correct answer.
    scattered = [0.3] + [0.1] * 7
    outvoted = [0.45, 0.55]
    model = trained("two-hop")
    top_correct, top_wrong = split_by_top_answer(model, model.task.unseen())
    top_correct_votes = sample_minority_votes(model, top_correct, seed)
    top_wrong_votes = sample_minority_votes(model, top_wrong, seed)
    assert len(top_correct_votes) >= 20 and len(top_wrong_votes) >= 20

    scattered_accuracy = figures.chance("exact-scattered", vote_accuracy(scattered, 1001))
    outvoted_accuracy = figures.chance("exact-outvoted", vote_accuracy(outvoted, 1001))
    top_correct_accuracy = figures.rate("leads", grade_votes(top_correct_votes))
    top_wrong_accuracy = figures.rate("trails", grade_votes(top_wrong_votes))
    one_sample_accuracy = figures.rate("leads-one-sample", grade_votes(top_correct_votes, n=1))

    counts = [1, 3, 9, 25, 75, VOTE_COUNT]
    lines = {
        "model: truth leads": {n: rate(grade_votes(top_correct_votes, n)) for n in counts},
        "model: truth trails": {n: rate(grade_votes(top_wrong_votes, n)) for n in counts},
        "exact: 0.3 against 7 × 0.1": {n: 100 * vote_accuracy(scattered, n) for n in counts},
        "exact: 0.45 against 0.55": {n: 100 * vote_accuracy(outvoted, n) for n in counts},
    }
    figures.plot("votes", "vote is right (%)", lines, log="x")
    show_vote(figures, "leads", top_correct_votes[0])
    show_vote(figures, "trails", top_wrong_votes[0])

    assert scattered_accuracy > 0.999 and vote_limit(scattered) == 1
    assert outvoted_accuracy < 0.001 and vote_limit(outvoted) == 0
    assert one_sample_accuracy.high < 0.5
    assert top_correct_accuracy.value > 0.85
    assert top_wrong_accuracy.value < 0.10


@control("voting-converges-to-plurality")
def test_a_vote_over_one_token_answers_adds_nothing_to_greedy(trained, figures, seed):
    """The vote finds nothing but the likeliest answer: on these one-token answers, it stays within
    5 points of greedy decoding."""
    model = trained("two-hop")
    questions = model.task.unseen()[:400]
    prompts = make_direct_prompts(questions)
    one_token_form = replace(TINY, max_tokens=1)
    results = self_consistency(model, prompts, one_token_form, n=51, temperature=1.0, seed=seed)
    gain = figures.gain(grade_results(results, questions), model.right(direct, questions))
    assert gain.low > -0.05 and gain.high < 0.05


@claim(
    "more-votes-can-hurt",
    evidence="exact",
    scope="Each question has two answers. The right one has a chance of 0.85 on 60% of the "
    "questions, and of 0.45 on the other 40%.",
    paper=Paper(
        "Chen et al. 2024, arXiv 2403.02419",
        "Over a mix of easy and hard questions, more votes can first help and then hurt.",
        "agrees",
        checked=True,
    ),
)
def test_more_votes_help_and_then_hurt(figures):
    """There are mixes of easy and hard questions on which a few votes beat one sample, and many
    votes are worse than one."""
    accuracies = {}
    for vote_count in (1, 3, 5, 9, 17, 33, 65, 129, 257, 513):
        easy_accuracy = vote_accuracy([0.85, 0.15], vote_count)
        hard_accuracy = vote_accuracy([0.45, 0.55], vote_count)
        accuracies[vote_count] = fmean([easy_accuracy, hard_accuracy], weights=[0.6, 0.4])

    few_votes_accuracy = figures.chance("votes-9", accuracies[9])
    one_vote_accuracy = figures.chance("votes-1", accuracies[1])
    many_votes_accuracy = figures.chance("votes-513", accuracies[513])
    percentages = {vote_count: 100 * accuracy for vote_count, accuracy in accuracies.items()}
    figures.plot("votes", "vote is right (%)", {"the mix": percentages}, log="x")

    assert few_votes_accuracy > one_vote_accuracy > many_votes_accuracy


@claim(
    "intervals-cover",
    evidence="exact",
    scope="Each sample has 200 independent questions. The chance of each outcome is computed, and "
    "averaged over true rates from 1% to 99%. At a single true rate it can be a few points off.",
)
def test_an_interval_covers_the_truth_95_times_in_100(figures):
    """The interval that this lecture gives with a rate contains the true rate 95% of the time."""
    n = 200
    intervals = [rate([True] * k + [False] * (n - k)) for k in range(n + 1)]  # for k successes
    coverage = {}
    for percent in range(1, 100):
        p = percent / 100
        covering = [k for k, interval in enumerate(intervals) if interval.low <= p <= interval.high]
        coverage[percent] = 100 * sum(comb(n, k) * p**k * (1 - p) ** (n - k) for k in covering)
    figures.plot("true rate (%)", "interval contains it (%)", {"200 questions": coverage})
    assert 0.945 < figures.chance("coverage", fmean(coverage.values()) / 100) < 0.955
