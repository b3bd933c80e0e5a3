"""Real models: their published outputs, scored here, and a small one, run here."""

import re
from collections import Counter
from functools import cache

import numpy as np

from cot.answers import english, extract_number, read_answer
from cot.core import Prompt, grade_results
from cot.evaluation import published
from cot.harness import Paper, claim, control
from cot.methods.auto_cot import cluster_vectors, embed_sentences
from cot.methods.prompting import few_shot, generate_greedy_results
from cot.models.recorded import Recording
from cot.stats import mean, rate
from cot.tasks.calculator import find_corrections
from cot.voting import plurality

WEI = "Wei et al. 2022, arXiv 2201.11903"
STRICT = "Only a stated answer counts."
LENIENT = "The stated answer counts, or else the last number."
LYU = "The completions were published by Lyu et al. 2023."
KOJIMA = "Kojima et al. 2022, arXiv 2205.11916"
KOJIMA_LOGS = "The logs of Kojima et al. 2022, scored by their own reading of each answer."
SAMPLE_COUNT = 10  # per question, in Diao et al.'s logs
ARITHMETIC_PATTERN = re.compile(r"\d ?[-+*/x×] ?\$?\d")  # two numbers joined by an operator


@cache
def replay_gsm8k(model_name, style, strict=True):
    """Return a large model's results on GSM8K, replayed from its published completions."""
    prompts = [Prompt(question.text) for question in published.load_gsm8k()]
    texts = published.load_completions("GSM8K", model_name, style)
    recording = Recording({prompt: [text] for prompt, text in zip(prompts, texts, strict=True)})
    return generate_greedy_results(recording, prompts, english(strict=strict))


def grade_gsm8k(model_name, style, strict=True):
    return grade_results(replay_gsm8k(model_name, style, strict), published.load_gsm8k())


def grade_by_first_number(model_name):
    """Grade the chains by the first number after "answer is", independently of `cot.answers`."""
    outcomes = []
    chains = published.load_completions("GSM8K", model_name, "COT")
    for chain, question in zip(chains, published.load_gsm8k(), strict=True):
        match = re.search(r"answer is \$?(-?\d+(?:\.\d+)?)", chain.replace(",", ""))
        outcomes.append(match is not None and float(match[1]) == question.answer)
    return outcomes


@claim(
    "recorded-gsm8k",
    evidence="recorded",
    scope=f"{STRICT} {LYU} The prompt has eight examples, and there are 1,319 questions.",
    paper=Paper(
        WEI, "text-davinci-002: 15.6% to 46.9%. Codex with chains: 63.1%.", "agrees", checked=True
    ),
)
def test_chains_lift_large_models_on_gsm8k(figures):
    """On GSM8K, examples with chains lift code-davinci-002 by over 35 points and text-davinci-002
    by over 25."""
    accuracies = {}
    for name in ("code002", "text002"):
        figures.rate(f"{name}-standard", grade_gsm8k(name, "standard"))
        accuracies[name] = figures.rate(f"{name}-chain", grade_gsm8k(name, "COT"))
    code_gain = figures.gain(grade_gsm8k("code002", "COT"), grade_gsm8k("code002", "standard"))
    text_gain = figures.gain(
        grade_gsm8k("text002", "COT"), grade_gsm8k("text002", "standard"), "text002-gain"
    )

    for style in ("standard", "COT"):
        first_result = replay_gsm8k("code002", style)[0]
        figures.show(f"code-davinci-002, {style} (the truth is 18)", first_result.traces[0])

    # The paper's rule reproduces its scores. Ours also parses "40 - 15 = 25", so it scores higher.
    for name, published_accuracy in (("code002", 0.631), ("text002", 0.469)):
        first_number_accuracy = rate(grade_by_first_number(name)).value
        assert abs(first_number_accuracy - published_accuracy) < 0.005
        assert first_number_accuracy <= accuracies[name].value < first_number_accuracy + 0.01
    assert code_gain.low > 0.35
    assert text_gain.low > 0.25


@claim(
    "recorded-calculator",
    evidence="recorded",
    scope=f"{STRICT} {LYU} The figure varies by about a point with what counts as an equation.",
    paper=Paper(WEI, "PaLM 540B: 56.9%, and 58.6% with a calculator.", "agrees", checked=True),
)
def test_a_calculator_adds_a_few_points(figures):
    """Redoing code-davinci-002's equations with a calculator adds a few points: most errors are not
    of arithmetic."""
    questions = published.load_gsm8k()
    results = replay_gsm8k("code002", "COT")
    corrected_results = []
    for result in results:
        corrections = find_corrections(result.traces[0].text)
        corrected_answer = corrections.get(result.answer, result.answer)
        corrected_results.append(result._replace(answer=corrected_answer))
    baseline_outcomes = grade_results(results, questions)
    calculator_outcomes = grade_results(corrected_results, questions)

    figures.rate("alone", baseline_outcomes)
    figures.rate("calculator", calculator_outcomes)
    gain = figures.gain(calculator_outcomes, baseline_outcomes)

    error_indices = [i for i, is_correct in enumerate(baseline_outcomes) if not is_correct]
    repaired_indices = [i for i in error_indices if calculator_outcomes[i]]
    for i in repaired_indices[:2]:
        label = f"the calculator makes this {corrected_results[i].answer}"
        figures.show(label, results[i].traces[0])

    assert gain.low > 0 and gain.high < 0.10


@claim(
    "recorded-verifier",
    evidence="recorded",
    scope=f"{LENIENT} GPT-3's solutions are those published with GSM8K.",
    paper=Paper(
        "Cobbe et al. 2021, arXiv 2110.14168",
        "GPT-3 175B fine-tuned: 33% alone, 55% with a verifier, as Wei et al. 2022 report it.",
        "agrees",
    ),
)
def test_a_verifier_picks_better_solutions(figures):
    """Choosing among samples with a trained verifier gains over 15 points, and our scorer agrees
    with OpenAI's."""
    rows = published.load_jsonl("example_model_solutions.jsonl")
    expected_answers = [extract_number(row["ground_truth"]) for row in rows]
    outcomes = {}
    matches_published = []
    for model_name in ("175b_finetuning", "175b_verification", "6b_finetuning", "6b_verification"):
        outcomes[model_name] = []
        for row, expected in zip(rows, expected_answers, strict=True):
            is_correct = extract_number(row[model_name]["solution"]) == expected
            outcomes[model_name].append(is_correct)
            matches_published.append(is_correct == row[model_name]["is_correct"])

    fine_tuned_accuracy = figures.rate("fine-tuned", outcomes["175b_finetuning"])
    verifier_accuracy = figures.rate("verifier", outcomes["175b_verification"])
    agreement = figures.rate("agreement", matches_published)
    gain = figures.gain(outcomes["175b_verification"], outcomes["175b_finetuning"])

    figures.bars("right (%)", {"fine-tuned": fine_tuned_accuracy, "verifier": verifier_accuracy})
    for model_name in ("175b_finetuning", "175b_verification"):
        figures.show(f"{model_name} (the truth is 18)", rows[0][model_name]["solution"])

    assert agreement.n == 5276 and agreement.value >= 0.995
    assert gain.low > 0.15


def measure_zero_shot_gain(figures, name, *tasks):
    """Record accuracy without and with the trigger, pooled over `tasks`, and return the gain."""
    direct_log = []
    chain_log = []
    for task in tasks:
        direct_log += published.load_zero_shot_log(task, trigger=False)
        chain_log += published.load_zero_shot_log(task, trigger=True)
    assert [entry.question for entry in direct_log] == [entry.question for entry in chain_log]
    direct_outcomes = [entry.is_correct for entry in direct_log]
    chain_outcomes = [entry.is_correct for entry in chain_log]
    figures.rate(f"{name}-direct", direct_outcomes)
    figures.rate(f"{name}-chain", chain_outcomes)
    figures.show(chain_log[0].question, chain_log[0].reply)
    return figures.gain(chain_outcomes, direct_outcomes, f"{name}-gain")


@claim(
    "recorded-zero-shot",
    evidence="recorded",
    scope=KOJIMA_LOGS + " On CommonsenseQA, many chains end by naming several options, and only "
    "the first counts. That is part of the loss.",
    paper=Paper(
        KOJIMA,
        "With the trigger: MultiArith 17.7% to 78.7%, last letters 0.2% to 57.6%, and "
        "CommonsenseQA 68.8% to 64.6%.",
        "agrees",
        checked=True,
    ),
)
def test_the_trigger_helps_on_steps_and_not_on_common_sense(figures):
    """With no examples, "Let's think step by step" lifts text-davinci-002 by over 50 points on
    MultiArith and on last letters, and lowers it on CommonsenseQA."""
    multiarith_gain = measure_zero_shot_gain(figures, "multiarith", "multiarith")
    letters_gain = measure_zero_shot_gain(figures, "letters", "last_letters")
    commonsense_gain = measure_zero_shot_gain(figures, "commonsense", "commonsensqa")

    percentages = {round(100 * figure.value, 1) for figure in figures.figures.values()}
    assert {17.7, 78.7, 0.2, 57.6, 68.8, 64.6} <= percentages  # the paper's accuracies
    assert multiarith_gain.low > 0.50 and letters_gain.low > 0.50
    assert commonsense_gain.high < 0


@claim(
    "recorded-harder-gains-more",
    evidence="recorded",
    scope=f"{KOJIMA_LOGS} SingleEq and AddSub are mostly of one step, and are counted together. "
    "The gain does not grow without end: it is smaller on GSM8K than on the easier MultiArith.",
    paper=Paper(
        KOJIMA,
        "With the trigger: SingleEq 74.6% to 78.0% and AddSub 72.2% to 69.6%, but MultiArith "
        "17.7% to 78.7% and GSM8K 10.4% to 40.7%.",
        "agrees",
        checked=True,
    ),
)
def test_only_problems_of_several_steps_gain(figures):
    """Thinking step by step moves text-davinci-002 by under 5 points on sets of mostly one step,
    and lifts it by over 25 on each of two sets of several steps."""
    one_step_gain = measure_zero_shot_gain(figures, "one-step", "singleeq", "addsub")
    multiarith_gain = measure_zero_shot_gain(figures, "multiarith", "multiarith")
    gsm8k_gain = measure_zero_shot_gain(figures, "gsm8k", "gsm8k")
    bars = {"mostly one step": one_step_gain, "MultiArith": multiarith_gain, "GSM8K": gsm8k_gain}
    figures.bars("gain from the trigger (points)", bars)

    assert one_step_gain.low > -0.05 and one_step_gain.high < 0.05
    assert multiarith_gain.low > 0.25 and gsm8k_gain.low > 0.25


@claim(
    "recorded-votes",
    evidence="recorded",
    scope="The answers of ten sampled chains on 1,000 of GSM8K's training questions, published by "
    "Diao et al. 2023. Their code's default is code-davinci-002 at temperature 0.7. A tie goes to "
    "the answer listed first. The majority rule gives no answer unless one has six votes.",
    paper=Paper(
        "Wang et al. 2022, arXiv 2203.11171",
        "PaLM 540B on GSM8K: 56.5% with one greedy chain, and 74.4% with a vote of 40. These logs "
        "have no greedy chain to compare with.",
        "differs",
        checked=True,
    ),
)
def test_a_large_models_vote_needs_no_majority(figures):
    """On a large model's samples, the plurality gains over 10 points on one sample, and wins over a
    fifth of the questions on which most samples are wrong. A majority rule gains nothing. The more
    the samples disagree, the more often the vote is wrong."""
    sample_accuracies = []
    plurality_outcomes = []
    majority_outcomes = []
    wins_without_tie = []
    distinct_counts = []
    for question, answer_counts in published.load_sampled_answers():
        answers = [extract_number(text) for text in Counter(answer_counts).elements()]
        correct_count = answers.count(question.answer)
        wrong_counts = Counter(answer for answer in answers if answer != question.answer)
        sample_accuracies.append(correct_count / SAMPLE_COUNT)
        plurality_outcomes.append(plurality(answers) == question.answer)
        majority_outcomes.append(correct_count > SAMPLE_COUNT / 2)
        wins_without_tie.append(correct_count > max(wrong_counts.values(), default=0))
        distinct_counts.append(len(set(answers)))
    sample_accuracies = np.array(sample_accuracies)
    plurality_outcomes = np.array(plurality_outcomes)
    distinct_counts = np.array(distinct_counts)

    # One sample's accuracy is a fraction per question, not a bool, so these three are means.
    one_sample_accuracy = figures.record("one-sample", mean(sample_accuracies, kind="rate"))
    gain = figures.record("gain", mean(plurality_outcomes - sample_accuracies, kind="gain"))
    majority_differences = majority_outcomes - sample_accuracies
    majority_gain = figures.record("majority-gain", mean(majority_differences, kind="gain"))
    bars = {
        "one sample": one_sample_accuracy,
        "majority rule": figures.rate("majority", majority_outcomes),
        "plurality": figures.rate("plurality", plurality_outcomes),
    }
    figures.bars("right (%)", bars)
    is_minority = sample_accuracies < 0.5
    minority_win_rate = figures.rate("minority-wins", np.array(wins_without_tie)[is_minority])
    error_rates = {
        n: rate(~plurality_outcomes[distinct_counts == n]) for n in range(1, SAMPLE_COUNT + 1)
    }
    figures.plot("distinct answers among ten", "the vote is wrong (%)", {"plurality": error_rates})
    figures.record("wrong-if-unanimous", error_rates[1])
    figures.record("wrong-if-seven-differ", error_rates[7])

    assert gain.low > 0.10
    assert minority_win_rate.low > 0.20
    assert majority_gain.low > -0.03 and majority_gain.high < 0.01
    assert error_rates[1].high < error_rates[4].low and error_rates[4].high < error_rates[7].low


def grade_replies(replies, expected_answers, kind, strict=True):
    """Return, for each reply, whether it has an answer of `kind` that equals the expected one."""
    outcomes = []
    for reply, expected in zip(replies, expected_answers, strict=True):
        extracted = read_answer(reply, kind, strict)
        outcomes.append(extracted is not None and extracted.value == expected)
    return outcomes


def grade_big_bench(rows, kind, strict):
    expected_answers = [read_answer(row["target"], kind).value for row in rows]
    return grade_replies([row["prediction"] for row in rows], expected_answers, kind, strict)


def measure_big_bench(figures, name, task, kind):
    """Record accuracy on a BIG-Bench Hard task, and return the chain's and the direct outcomes."""
    chain_rows = published.load_big_bench(task, "cot")
    chain_outcomes = grade_big_bench(chain_rows, kind, strict=True)
    # A direct reply is the bare answer, without the phrase that the strict rule requires.
    direct_outcomes = grade_big_bench(published.load_big_bench(task, "direct"), kind, strict=False)
    figures.rate(f"{name}-direct", direct_outcomes)
    figures.rate(f"{name}-chain", chain_outcomes)
    figures.show(f"{name} (the truth is {chain_rows[0]['target']})", chain_rows[0]["prediction"])
    return chain_outcomes, direct_outcomes


@claim(
    "recorded-commonsense",
    evidence="recorded",
    scope=f"{STRICT} The model is code-davinci-002. Its completions for StrategyQA are from "
    "Lyu et al. 2023, and those for sports and dates from Suzgun et al. 2022.",
    paper=Paper(
        WEI,
        "PaLM 540B with chains: 75.6% on StrategyQA and 95.4% on sports understanding.",
        "agrees",
        checked=True,
    ),
)
def test_chains_help_beyond_arithmetic(figures):
    """Chains also gain on common sense: over 5 points on StrategyQA, and over 15 on sports and on
    dates."""
    rows = published.load_jsonl("data/StrategyQA/test.jsonl")
    expected_answers = ["yes" if row["answer"] else "no" for row in rows]
    direct_replies = published.load_completions("StrategyQA", "code002", "standard")
    chain_replies = published.load_completions("StrategyQA", "code002", "COT")
    direct_outcomes = grade_replies(direct_replies, expected_answers, "yes-no")
    chain_outcomes = grade_replies(chain_replies, expected_answers, "yes-no")
    figures.rate("strategy-direct", direct_outcomes)
    figures.rate("strategy-chain", chain_outcomes)
    strategy_gain = figures.gain(chain_outcomes, direct_outcomes)

    sports_outcomes = measure_big_bench(figures, "sports", "sports_understanding", "yes-no")
    sports_gain = figures.gain(*sports_outcomes, "sports-gain")

    dates_outcomes = measure_big_bench(figures, "dates", "date_understanding", "choice")
    dates_gain = figures.gain(*dates_outcomes, "dates-gain")

    assert strategy_gain.low > 0.05
    assert sports_gain.low > 0.15
    assert dates_gain.low > 0.15


@claim(
    "recorded-chains-can-hurt",
    evidence="recorded",
    scope=f"{STRICT} The model is code-davinci-002, on 250 lists. The chains that finish are those "
    "on the shorter lists, and direct answers are scored on the same lists. For a loss with no "
    "such cause, see CommonsenseQA in recorded-zero-shot.",
    paper=Paper(
        "Suzgun et al. 2022, arXiv 2210.09261",
        "Codex on word sorting: 50.4% direct, and 40.4% with chains.",
        "differs",
        checked=True,
    ),
)
def test_a_token_limit_can_reverse_a_comparison(figures):
    """A token limit can reverse a comparison. On sorting words, chains score below direct answers,
    but over half of them are cut off, and on the lists where they finish they are ahead."""
    chain_outcomes, direct_outcomes = measure_big_bench(figures, "sorting", "word_sorting", "text")
    chains = [row["prediction"] for row in published.load_big_bench("word_sorting", "cot")]
    has_answer = np.array([read_answer(chain, "text", strict=True) is not None for chain in chains])
    chain_subset = np.array(chain_outcomes)[has_answer]
    direct_subset = np.array(direct_outcomes)[has_answer]
    figures.rate("finished-direct", direct_subset)
    figures.rate("finished-chain", chain_subset)

    assert figures.gain(chain_outcomes, direct_outcomes).high < 0
    assert figures.rate("no-answer", ~has_answer).low > 0.50
    assert figures.gain(chain_subset, direct_subset, "finished-gain").low > 0


@claim(
    "recorded-scoring-rule",
    evidence="recorded",
    scope=f"{LYU} GPT-4 often answers without the examples' closing phrase. Our strict rule lies "
    "between the two, as it also takes a boxed answer.",
)
def test_the_scoring_rule_moves_the_score(figures):
    """The same GPT-4 chains score about 30 points higher if the last number counts than if only the
    number after "answer is" does. So every score must name its rule."""
    results = replay_gsm8k("gpt4", "COT")
    strict_outcomes = grade_gsm8k("gpt4", "COT")
    lenient_outcomes = grade_gsm8k("gpt4", "COT", strict=False)
    phrase_only_outcomes = [
        is_correct and "answer is" in result.traces[0].text
        for is_correct, result in zip(strict_outcomes, results, strict=True)
    ]

    figures.rate("phrase-only", phrase_only_outcomes)
    figures.rate("strict", strict_outcomes)
    figures.rate("lenient", lenient_outcomes)
    gain = figures.gain(lenient_outcomes, phrase_only_outcomes)

    false_negatives = [
        result
        for is_correct, result in zip(lenient_outcomes, results, strict=True)
        if is_correct and result.answer is None
    ]
    for result in false_negatives[:2]:
        figures.show("right, but not under the strict rule", result.traces[0])

    assert gain.low > 0.25 and gain.high < 0.35


@claim(
    "small-models-are-fluent-but-wrong",
    evidence="pretrained",
    scope="SmolLM2-135M-Instruct runs in float32 on the first 64 questions, with eight examples "
    f"and at most 128 tokens. {LENIENT}",
    paper=Paper(
        WEI,
        "LaMDA 420M on GSM8K: 2.6% with standard examples, 0.4% with chains.",
        "differs",
        checked=True,
    ),
)
def test_a_small_model_gains_nothing(figures, pytestconfig):
    """A small real model writes chains of arithmetic on GSM8K, and gains under 15 points by
    them."""
    from cot.models import huggingface

    device = pytestconfig.option.cot_device
    model = huggingface.load("HuggingFaceTB/SmolLM2-135M-Instruct", device, "float32")
    form = english(max_tokens=128)
    questions = published.load_gsm8k()[:64]
    standard_results = few_shot(model, questions, form, published.load_gsm8k_examples("standard"))
    chain_results = few_shot(model, questions, form, published.load_gsm8k_examples("COT"))
    standard_outcomes = grade_results(standard_results, questions)
    chain_outcomes = grade_results(chain_results, questions)
    chains = [result.traces[0].text for result in chain_results]

    figures.rate("standard", standard_outcomes)
    chain_accuracy = figures.rate("chain", chain_outcomes)
    has_arithmetic = [ARITHMETIC_PATTERN.search(chain) is not None for chain in chains]
    arithmetic_rate = figures.rate("writes-arithmetic", has_arithmetic)
    gain = figures.gain(chain_outcomes, standard_outcomes)

    for question, chain in zip(questions[:2], chains[:2], strict=True):
        figures.show(f"{question.text} (the truth is {question.answer})", chain)

    assert chain_accuracy.high < 0.20
    assert arithmetic_rate.value > 0.5
    assert gain.high < 0.15


@cache
def load_multiarith():
    """Return MultiArith's zero-shot log, a mask of its wrong chains, and question embeddings."""
    log = published.load_zero_shot_log("multiarith", trigger=True)
    is_wrong = np.array([not entry.is_correct for entry in log])
    return log, is_wrong, embed_sentences([entry.question for entry in log])


def compute_cluster_error_rates(clusters, is_wrong):
    """Return the error rate of each cluster, in ascending order."""
    return sorted(rate(is_wrong[indices]) for indices in clusters)


@claim(
    "auto-cot-diversity",
    evidence="pretrained",
    scope=f"{KOJIMA_LOGS} all-MiniLM-L6-v2 embeds MultiArith's 600 questions, and k-means makes "
    "eight clusters. This counts wrong chains among the candidate examples. A recording cannot "
    "show whether those would mislead a model; auto-cot-on-a-tiny-model tries that.",
    paper=Paper(
        "Zhang et al. 2022, arXiv 2210.03493",
        "One of eight clusters of MultiArith has 52.3% wrong chains, against 21.3% overall. "
        "Diverse examples then score 92.0%, random ones 86.2%, and the nearest 82.8%.",
        "differs",
        checked=True,
    ),
)
def test_errors_cluster(figures, seed):
    """On MultiArith, one cluster of similar questions has over twice the usual share of wrong
    chains. One example from each cluster brings fewer wrong chains than the eight nearest to a
    question that the model gets wrong. Over all questions it brings no fewer than the nearest, or
    than random ones."""
    log, is_wrong, vectors = load_multiarith()
    clusters = list(cluster_vectors(vectors, 8, seed))
    cluster_rates = compute_cluster_error_rates(clusters, is_wrong)
    overall_rate = figures.rate("wrong-overall", is_wrong)
    max_cluster_rate = figures.record("worst-cluster", cluster_rates[-1])
    lines = {
        "clusters": dict(enumerate(cluster_rates, 1)),
        "overall": {1: overall_rate, 8: overall_rate},
    }
    figures.plot("cluster, by its error rate", "wrong chains (%)", lines)

    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -np.inf)  # a question is never its own example
    neighbors = np.argsort(-similarities, axis=1)[:, :8]
    wrong_neighbor_counts = is_wrong[neighbors].sum(axis=1)
    count_near_errors = figures.mean("wrong-of-8-nearest", wrong_neighbor_counts[is_wrong])
    count_near_all = figures.mean("wrong-of-8-nearest-overall", wrong_neighbor_counts)
    # These two are expected counts: for a random member of each cluster, and for any eight.
    diverse_count = figures.exact("wrong-of-8-diverse", sum(error.value for error in cluster_rates))
    random_count = figures.exact("wrong-of-8-random", 8 * overall_rate.value)
    figures.exact("wrong-of-8-centres", sum(is_wrong[indices[0]] for indices in clusters))
    first_error = np.argmax(is_wrong)
    for label, i in (("wrong", first_error), ("its nearest", neighbors[first_error, 0])):
        figures.show(f"{label}: {log[i].question}", log[i].reply)

    assert max_cluster_rate.low > 2 * overall_rate.value
    assert max(random_count, count_near_all.value) <= diverse_count < count_near_errors.low


@control("auto-cot-diversity")
def test_a_worst_cluster_by_chance_is_milder(figures, seed):
    """Some cluster must be the worst. With the errors dealt out at random 200 times, the worst has
    twice the usual share in under 5% of the deals."""
    _, is_wrong, vectors = load_multiarith()
    clusters = list(cluster_vectors(vectors, 8, seed))
    rng = np.random.default_rng(seed)
    is_extreme = []
    for _ in range(200):  # a permutation test
        max_cluster_rate = compute_cluster_error_rates(clusters, rng.permutation(is_wrong))[-1]
        is_extreme.append(max_cluster_rate.value > 2 * is_wrong.mean())
    assert figures.rate("as-bad", is_extreme).value < 0.05
