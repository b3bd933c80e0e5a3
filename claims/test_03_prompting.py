"""A prompt can bring out a chain of thought."""

from itertools import permutations
from random import Random

from cot.core import Example, Prompt, grade_results
from cot.harness import Paper, claim, control, limit
from cot.methods.prompting import few_shot, generate_greedy_results, plain, zero_shot
from cot.tasks.audit import audit_reply

WEI = "Wei et al. 2022, arXiv 2201.11903"
WORKSHEETS_SCOPE = (
    "A two-layer model was taught pages of arithmetic modulo 11, each page in one style."
)
STYLE_ILLUSTRATION = (
    "Training taught the model to write chains, and to continue each page in its style."
)


@claim(
    "few-shot-chains",
    evidence="trained",
    illustration=STYLE_ILLUSTRATION,
    scope=f"{WORKSHEETS_SCOPE} examples-teach has a model that does learn from its examples.",
    paper=Paper(
        WEI,
        "PaLM 540B on GSM8K: 17.9% with standard examples, 56.9% with chains.",
        "differs",
        checked=True,
    ),
    real=["recorded-gsm8k"],
)
def test_examples_with_chains_bring_out_a_chain(trained, figures):
    """A model that was taught to keep to a page's style writes a chain after examples with chains,
    and so gains over 50 points on its own direct answers."""
    model = trained("worksheets")
    questions = model.task.test()
    standard_results = model.ask(few_shot, questions, model.task.sample_shots("direct"))
    chain_results = model.ask(few_shot, questions, model.task.sample_shots("terse"))
    standard_outcomes = grade_results(standard_results, questions)
    chain_outcomes = grade_results(chain_results, questions)
    is_well_formed = [
        audit_reply(question.text, result.traces[0].text) != "malformed"
        for question, result in zip(questions, chain_results, strict=True)
    ]

    standard_accuracy = figures.rate("standard", standard_outcomes)
    chain_accuracy = figures.rate("chain", chain_outcomes)
    well_formed_rate = figures.rate("wrote-a-chain", is_well_formed)
    figures.chance("chance", 1 / model.task.modulus)
    gain = figures.gain(chain_outcomes, standard_outcomes)

    bars = {"standard examples": standard_accuracy, "examples with chains": chain_accuracy}
    figures.bars("right (%)", bars)
    truth = questions[0].answer
    figures.show(f"standard examples (the truth is {truth})", standard_results[0].traces[0])
    figures.show(f"examples with chains (the truth is {truth})", chain_results[0].traces[0])

    assert well_formed_rate.low > 0.90
    assert gain.low > 0.50


@control("few-shot-chains")
def test_examples_without_chains_add_nothing(trained, figures):
    """Three standard examples gain under 15 points over none."""
    model = trained("worksheets")
    questions = model.task.test()
    three_shot_outcomes = model.right(few_shot, questions, model.task.sample_shots("direct"))
    zero_shot_outcomes = model.right(few_shot, questions, [])
    assert figures.gain(three_shot_outcomes, zero_shot_outcomes).high < 0.15


@limit("few-shot-chains")
def test_the_examples_only_set_the_style(trained, figures, seed):
    """Examples whose results are random numbers still give over 90%, so they teach no
    arithmetic."""
    model = trained("worksheets")
    numbers = model.task.list_numbers()
    rng = Random(seed)
    corrupted_shots = []
    for text, chain in model.task.sample_shots("terse"):
        words = [rng.choice(numbers) if word.isdigit() else word for word in chain.split()]
        corrupted_shots.append(Example(text, " ".join(words)))
    outcomes = model.right(few_shot, model.task.test(count=100), corrupted_shots)
    assert figures.rate("chain", outcomes).low > 0.90


@claim(
    "exemplar-robustness",
    evidence="trained",
    illustration=STYLE_ILLUSTRATION,
    scope=f"{WORKSHEETS_SCOPE} Both styles of chain occur in its training. Each figure is for "
    "the worst prompt of its kind.",
    paper=Paper(
        WEI,
        "Every set of examples, by other authors or terse, beat standard prompting.",
        "differs",
        checked=True,
    ),
)
def test_the_gain_survives_other_examples(trained, figures):
    """A model that was taught to keep to a page's style keeps its gain with other examples, in
    another order, and in either of the two styles of chain that it was taught."""
    model = trained("worksheets")
    task = model.task
    questions = task.test(count=100)
    variations = {
        "other-examples": [task.sample_shots("terse", sample_index=index) for index in (1, 2, 3)],
        "other-order": list(permutations(task.sample_shots("terse")))[3:],
        "wordy": [task.sample_shots("wordy", sample_index=index) for index in (0, 1)],
    }

    worst_outcomes = {}
    for name, shot_sets in variations.items():
        outcome_sets = [model.right(few_shot, questions, shots) for shots in shot_sets]
        worst_outcomes[name] = min(outcome_sets, key=sum)
        figures.rate(name, worst_outcomes[name])
    standard_outcomes = model.right(few_shot, questions, task.sample_shots("direct"))
    figures.rate("standard", standard_outcomes)
    figures.chance("chance", 1 / task.modulus)
    worst_gain = figures.gain(min(worst_outcomes.values(), key=sum), standard_outcomes)

    for name, shot_sets in variations.items():
        (result,) = model.ask(few_shot, questions[:1], shot_sets[0])
        figures.show(name, result.traces[0])

    assert worst_gain.low > 0.50


@control("exemplar-robustness")
def test_no_standard_examples_bring_the_gain(trained, figures):
    """The best of three other sets of standard examples gains nothing like it."""
    model = trained("worksheets")
    questions = model.task.test(count=100)
    shot_sets = [model.task.sample_shots("direct", sample_index=index) for index in (1, 2, 3)]
    outcome_sets = [model.right(few_shot, questions, shots) for shots in shot_sets]
    standard_outcomes = model.right(few_shot, questions, model.task.sample_shots("direct"))
    assert figures.gain(max(outcome_sets, key=sum), standard_outcomes).high < 0.25


@claim(
    "zero-shot-trigger",
    evidence="trained",
    illustration="The trigger is the token <think>, which in training always came before a chain.",
    scope=f"{WORKSHEETS_SCOPE} The trigger was on 15% of the pages. A large model was never "
    "taught its trigger.",
    paper=Paper(
        "Kojima et al. 2022, arXiv 2205.11916",
        '"Let\'s think step by step": MultiArith 17.7% to 78.7%.',
        "differs",
        checked=True,
    ),
    real=["recorded-zero-shot"],
)
def test_a_trigger_alone_brings_out_a_chain(trained, figures):
    """With no examples, a token that was taught as a trigger brings out a chain, a second call
    reads off the answer, and the model gains over 50 points."""
    model = trained("worksheets")
    questions = model.task.test()
    plain_results = model.ask(plain, questions)
    trigger_results = model.ask(zero_shot, questions)
    plain_outcomes = grade_results(plain_results, questions)
    trigger_outcomes = grade_results(trigger_results, questions)

    figures.rate("plain", plain_outcomes)
    figures.rate("triggered", trigger_outcomes)
    figures.chance("chance", 1 / model.task.modulus)
    gain = figures.gain(trigger_outcomes, plain_outcomes)

    chain_trace, answer_trace = trigger_results[0].traces
    figures.show(f"no trigger (the truth is {questions[0].answer})", plain_results[0].traces[0])
    figures.show("first call", chain_trace, highlight="<think>")
    figures.show("second call", answer_trace, highlight="=")

    assert gain.low > 0.50


@control("zero-shot-trigger")
def test_a_trigger_with_no_room_to_think_is_no_help(trained, figures):
    """If the answer is demanded right after the trigger, the gain is gone."""
    model = trained("worksheets")
    questions = model.task.test()
    prompts = [Prompt(f"{question.text} ?", prefill=" <think> =") for question in questions]
    results = generate_greedy_results(model, prompts, model.task.form)
    assert figures.rate("triggered", grade_results(results, questions)).high < 0.20
