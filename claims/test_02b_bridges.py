"""Why the core claims hold, and what they depend on."""

from itertools import product
from random import Random

import numpy as np

from cot.core import grade_results
from cot.harness import Paper, claim, control
from cot.methods.prompting import direct, prefill, scratchpad
from cot.stats import rate
from cot.tasks.names import ANIMALS, CITIES, PEOPLE
from cot.tasks.two_hop import TO_ANIMAL, TO_CITY

WANG = "Wang et al. 2024, arXiv 2405.15071"
# The variants of two-hop that have committed checkpoints, by (recipe field, value).
COMMITTED_VARIANTS = {
    ("shown", 0.1): "two-hop-few-shown",
    ("weight_decay", 0.1): "two-hop-weak-decay",
    ("steps", 1560): "two-hop-longer",
}


def select_unseen_questions(model, sample):
    stride = sample.pick(1, 3)
    return model.task.unseen()[::stride]


def evaluate_core_claims(model, seed, sample):
    """Return the outcomes for three figures of the core claims, by plot label."""
    task = model.task
    questions = select_unseen_questions(model, sample)
    rng = Random(seed)
    wrong_bridges = [task.sample_wrong_bridge(question, rng) for question in questions]
    implied_questions = list(map(task.with_bridge, questions, wrong_bridges, strict=True))
    return {
        "right with a scratchpad": model.right(scratchpad, questions),
        "right directly": model.right(direct, questions),
        "follows a planted bridge": model.right(prefill, implied_questions, wrong_bridges),
    }


@claim(
    "core-claims-depend-on-training",
    evidence="trained",
    sample="every third question, at the three points that the sentence names, from committed "
    "weights. The longer training is two-hop-longer, which also has a higher learning rate, and "
    "the control's other model is two-hop-leaders-shown.",
    scope="Each point is a model that this test trains from nothing, with one setting of the "
    "recipe two-hop changed. Its own settings are 40% shown, 260 steps and a weight decay of 0.85.",
)
def test_the_core_claims_need_their_recipe(trained, store, figures, seed, sample):
    """The core result needs its recipe. The scratchpad loses over 30 points if only a tenth of the
    combinations are shown, and over 5 with weak weight decay, while six times the steps make
    direct answers better."""
    baseline = trained("two-hop")
    recipe = baseline.recipe
    baseline_outcomes = evaluate_core_claims(baseline, seed, sample)

    def get_variant(field, value):
        if sample.is_small:
            return trained(COMMITTED_VARIANTS[field, value])
        return store.retrain_model(recipe.with_changes(**{field: value}))

    def plot_ablation(field, label, default_value, values):
        outcomes = {default_value: baseline_outcomes}
        for value in values:
            if (field, value) in COMMITTED_VARIANTS or not sample.is_small:
                outcomes[value] = evaluate_core_claims(get_variant(field, value), seed, sample)
        lines = {}
        for name in baseline_outcomes:
            lines[name] = {value: rate(outcomes[value][name]) for value in sorted(outcomes)}
        figures.plot(label, "unseen questions (%)", lines)
        return lines

    shown_label = "share of the combinations shown"
    by_shown = plot_ablation("shown", shown_label, recipe.task.shown, [0.1, 0.2, 0.6])
    by_steps = plot_ablation("steps", "training steps", recipe.steps, [520, 1560])
    by_decay = plot_ablation("weight_decay", "weight decay", recipe.weight_decay, [0.1, 0.4])

    baseline_accuracy = rate(baseline_outcomes["right with a scratchpad"])
    few_shown = figures.record("scratch-few-shown", by_shown["right with a scratchpad"][0.1])
    weak_decay = figures.record("scratch-weak-decay", by_decay["right with a scratchpad"][0.1])
    figures.record("followed-weak-decay", by_decay["follows a planted bridge"][0.1])
    more_steps = figures.record("direct-longer", by_steps["right directly"][1560])
    assert few_shown.high < baseline_accuracy.low - 0.30
    assert weak_decay.high < baseline_accuracy.low - 0.05
    assert more_steps.low > rate(baseline_outcomes["right directly"]).high


@control("core-claims-depend-on-training")
def test_training_again_is_not_what_costs_the_points(trained, store, figures, sample):
    """With another seed and the settings unchanged, the scratchpad loses under 5 points."""
    baseline = trained("two-hop")
    if sample.is_small:
        replica = trained("two-hop-leaders-shown")
    else:
        replica_seed = baseline.task.seed + 1_000_000
        replica = store.retrain_model(baseline.recipe.with_changes(seed=replica_seed))
    baseline_outcomes = baseline.right(scratchpad, select_unseen_questions(baseline, sample))
    replica_outcomes = replica.right(scratchpad, select_unseen_questions(replica, sample))
    assert figures.rate("scratch", replica_outcomes).value > rate(baseline_outcomes).value - 0.05


@claim(
    "why-leaders-fail",
    evidence="trained",
    scope="The model and questions of leader-bridge. Every scratchpad in its training went from a "
    "person through a city to an animal, and a leader question asks for a city.",
)
def test_the_model_falls_back_on_its_only_template(trained, figures):
    """On leader questions the model falls back on the only scratchpad that it was shown: most of
    its answers are animals, where a city is asked for. Even with the right bridge written for it,
    it mostly fails."""
    model = trained("two-hop")
    questions = model.task.get_leader_questions()
    bridges = [model.task.bridge(question) for question in questions]
    relations = [question.text.split()[2] for question in questions]
    second_hops = [" ".join(pair) for pair in zip(bridges, relations, strict=True)]
    baseline_results = model.ask(scratchpad, questions)
    prefill_results = model.ask(prefill, questions, bridges)

    animal_rate = figures.rate("animals", [result.answer in ANIMALS for result in baseline_results])
    prefill_accuracy = figures.rate("given-bridge", grade_results(prefill_results, questions))
    second_hop_outcomes = model.right(prefill, questions, second_hops)
    second_hop_accuracy = figures.rate("given-relation-too", second_hop_outcomes)
    bars = {
        "left alone": rate(grade_results(baseline_results, questions)),
        "given the bridge": prefill_accuracy,
        "given the bridge and the relation": second_hop_accuracy,
    }
    figures.chance("chance", 1 / len(CITIES))
    figures.bars("leader questions right (%)", bars)
    figures.show(f"left alone (the truth is {questions[0].answer})", baseline_results[0].traces[0])
    figures.show("given the bridge", prefill_results[0].traces[0], highlight=bridges[0])

    assert animal_rate.low > 0.50
    assert prefill_accuracy.high < 0.50


@control("why-leaders-fail")
def test_a_second_template_ends_the_habit(trained, figures):
    """A model that was shown some leader questions answers the others with cities."""
    model = trained("two-hop-leaders-shown")
    results = model.ask(scratchpad, model.task.get_leader_questions())
    assert figures.rate("cities", [result.answer in CITIES for result in results]).low > 0.90


@claim(
    "facts-never-composed",
    evidence="trained",
    scope="A fifth of the ordinary facts are taught only alone, and the questions here join two "
    "such facts. 1,560 steps, six times as many as in the core claims; the paper trains far "
    "longer. Other questions taught the scratchpad its template.",
    paper=Paper(
        WANG,
        "With no chain, transformers learn to compose facts that they saw in other compositions, "
        "and stay at 0% on facts that they saw only alone.",
        "agrees",
        checked=True,
    ),
)
def test_facts_taught_only_alone_need_the_scratchpad(trained, figures):
    """After long training, direct answers are over 30 points worse where neither fact was ever part
    of a two-hop question than on other unseen combinations. With a scratchpad, most are right."""
    model = trained("two-hop-never-composed")
    task = model.task
    questions = task.get_never_composed_questions()
    composed_facts = {key for hops in task.combinations.shown for key in task.get_fact_keys(hops)}
    question_hops = [tuple(question.text.split()) for question in questions]
    tested_facts = {key for hops in question_hops for key in task.get_fact_keys(hops)}
    assert len(questions) >= 30 and tested_facts.isdisjoint(composed_facts)

    scratchpad_results = model.ask(scratchpad, questions)
    direct_results = model.ask(direct, questions)
    unseen_accuracy = figures.rate("direct-unseen", model.right(direct, task.unseen()))
    direct_accuracy = figures.rate("direct", grade_results(direct_results, questions))
    scratchpad_accuracy = figures.rate("scratch", grade_results(scratchpad_results, questions))
    bars = {
        "directly: unseen combinations": unseen_accuracy,
        "directly: facts never composed": direct_accuracy,
        "scratchpad: facts never composed": scratchpad_accuracy,
    }
    figures.chance("chance", 1 / len(ANIMALS))
    figures.bars("right (%)", bars)
    figures.show(f"directly (the truth is {questions[0].answer})", direct_results[0].traces[0])
    figures.show("with a scratchpad", scratchpad_results[0].traces[0])

    assert direct_accuracy.high < unseen_accuracy.low - 0.30
    assert scratchpad_accuracy.low > 0.50


@control("facts-never-composed")
def test_the_facts_themselves_are_known(trained, figures):
    """Asked alone, the facts that were never composed are recalled over 95% of the time."""
    model = trained("two-hop-never-composed")
    questions = model.task.make_questions(sorted(model.task.never_composed_facts))
    assert figures.rate("facts", model.right(direct, questions)).low > 0.95


def evaluate_probe(trained_model, get_city, layer=0):
    """Return, per unseen question, whether a linear probe predicts `get_city(person, relation)`.

    The probe is a ridge regression from the hidden state after `layer`, at the "=" of a direct
    answer, to one-hot labels. Its 10 cross-validation folds are split by person.
    """
    import torch

    combinations = list(product(PEOPLE, TO_CITY, TO_ANIMAL))
    tokens = torch.cat([trained_model.encode(f"{' '.join(hops)} =") for hops in combinations])
    activations = trained_model.model.network.activations(tokens)
    states = activations.hidden_states[layer][:, -1].numpy(force=True)
    states = (states - states.mean(axis=0)) / states.std(axis=0)
    cities = [get_city(person, relation) for person, relation, _ in combinations]
    labels = np.array([CITIES.index(city) for city in cities])
    folds = np.array([PEOPLE.index(person) % 10 for person, _, _ in combinations])

    outcomes = np.zeros(len(combinations), bool)
    for fold in range(10):
        is_test = folds == fold
        x = states[~is_test]
        y = np.eye(len(CITIES))[labels[~is_test]]
        weights = np.linalg.solve(x.T @ x + 100 * np.eye(x.shape[1]), x.T @ y)
        outcomes[is_test] = (states[is_test] @ weights).argmax(axis=1) == labels[is_test]
    unseen = set(trained_model.task.combinations.unseen)
    return [outcome for outcome, hops in zip(outcomes, combinations, strict=True) if hops in unseen]


# The role of each token position in a question and its scratchpad, up to the answer.
TOKEN_ROLES = ["person", "relation 1", "relation 2", "<think>", "bridge", "relation", "="]


def encode_true_scratchpads(model):
    """Return the unseen questions, and their tokens [B, 7] with the ground-truth scratchpads."""
    import torch

    questions = model.task.unseen()
    rows = []
    for question in questions:
        second_hop = f"{model.task.bridge(question)} {question.text.split()[2]}"
        rows.append(model.encode(f"{question.text} <think> {second_hop} ="))
    return questions, torch.cat(rows)


def evaluate_with_attention_mask(trained_model, masked_roles):
    """Grade the answers to true scratchpads, masking `masked_roles` for tokens after the bridge."""
    from cot.transformer import make_causal_mask, make_masked_attention

    questions, tokens = encode_true_scratchpads(trained_model)
    mask = make_causal_mask(tokens)
    for role in masked_roles:
        mask[:, TOKEN_ROLES.index("bridge") + 1 :, TOKEN_ROLES.index(role)] = -np.inf
    logits = trained_model.model.network(tokens, attend=make_masked_attention(mask))[:, -1]
    answers = [trained_model.model.tokenizer.words[token] for token in logits.argmax(-1).tolist()]
    return [answer == question.answer for answer, question in zip(answers, questions, strict=True)]


@claim(
    "bridge-inside",
    evidence="trained",
    scope="The probe reads the hidden state where a direct answer is due, for people whom it never "
    "saw. The models are those of unseen-combinations and of facts-never-composed, each on its own "
    "unseen combinations. After the last layer the gap is smaller, but a bridge found only then "
    "comes too late for a second hop. A probe shows that the bridge is there, and not that direct "
    "answers use it.",
    paper=Paper(
        WANG,
        "A transformer that composes with no chain holds the bridge in a middle layer, at the "
        "first relation. The paper also shows by intervention that the answer depends on it.",
        "differs",
        checked=True,
    ),
)
def test_the_bridge_is_inside_the_model_or_on_the_page(trained, figures):
    """After the first layer, a linear probe finds the bridge over 25 points more often inside a
    model that can answer directly than inside one that mostly cannot. That one reads the bridge
    from its scratchpad: hide it from attention, and under 20% of the answers are right."""
    brief_model = trained("two-hop")
    longer_model = trained("two-hop-never-composed")
    bars = {}
    for name, model in {"brief": brief_model, "longer": longer_model}.items():
        first_layer = evaluate_probe(model, model.task.follow, layer=0)
        second_layer = evaluate_probe(model, model.task.follow, layer=1)
        direct_outcomes = model.right(direct, model.task.unseen())
        bars |= {
            f"{name} training: probe, layer 1": figures.rate(f"probe-{name}", first_layer),
            f"{name} training: probe, layer 2": figures.rate(f"probe-layer-2-{name}", second_layer),
            f"{name} training: direct answers": figures.rate(f"direct-{name}", direct_outcomes),
        }
    figures.bars("right (%)", bars)

    _, tokens = encode_true_scratchpads(brief_model)
    lines = {}
    for layer, weights in enumerate(brief_model.model.network.activations(tokens).attention, 1):
        percentages = 100 * weights[:, :, -1].mean(dim=(0, 1))  # over questions and heads
        lines[f"layer {layer}"] = dict(zip(TOKEN_ROLES, percentages.tolist(), strict=True))
    figures.plot("where the answer's position looks", "share of attention (%)", lines)
    figures.rate("nothing-hidden", evaluate_with_attention_mask(brief_model, []))
    masked_outcomes = evaluate_with_attention_mask(brief_model, ["bridge"])
    masked_accuracy = figures.rate("bridge-hidden", masked_outcomes)

    assert bars["brief training: direct answers"].high < 0.50
    assert bars["longer training: direct answers"].low > 0.50
    brief_probe_accuracy = bars["brief training: probe, layer 1"]
    assert bars["longer training: probe, layer 1"].low > brief_probe_accuracy.high + 0.25
    assert masked_accuracy.high < 0.20


@control("bridge-inside")
def test_other_cities_and_other_tokens_matter_little(trained, figures):
    """The probe seldom finds the same person's city for a relation that was not asked. With the
    person hidden in place of the bridge, most answers stay right."""
    longer_model = trained("two-hop-never-composed")

    def get_unrelated_city(person, relation):
        return longer_model.task.follow(person, TO_CITY[TO_CITY.index(relation) - 1])

    assert figures.rate("probe", evaluate_probe(longer_model, get_unrelated_city)).high < 0.20
    masked_outcomes = evaluate_with_attention_mask(trained("two-hop"), ["person"])
    assert figures.rate("person-hidden", masked_outcomes).low > 0.50
