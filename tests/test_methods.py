"""The calls that each method makes, and how it aggregates the replies."""

from dataclasses import replace
from functools import partial
from math import inf, log

import numpy as np
import pytest
import scipy.stats
import sklearn.cluster
import torch
from scripted import ScriptedModel
from transformers import BertConfig, BertModel, BertTokenizer

from cot.answers import ONE_WORD, TINY, english
from cot.core import Decoding, Example, Prompt, Question, Result, Trace
from cot.errors import InputError
from cot.methods.active_prompt import (
    MEASURE_NAMES,
    active_prompt,
    compute_disagreement,
    compute_entropy,
    compute_variance,
    estimate_uncertainty,
    query_self_confidence,
)
from cot.methods.auto_cot import auto_cot, cluster_vectors, embed_sentences, has_short_chain
from cot.methods.budget_forcing import budget_forcing
from cot.methods.cot_decoding import (
    compute_path_confidence,
    confidence,
    cot_decoding,
    select_answer_by_confidence,
)
from cot.methods.prompting import direct, few_shot, plain, prefill, scratchpad, zero_shot
from cot.methods.self_consistency import compute_weighted_vote, self_consistency

FORM = replace(TINY, question="{} ?", stop=(" ;",), answer_stop=(" .",), max_tokens=9)
FULL_DECODING = Decoding(max_tokens=9, stop=(" ;",))
ANSWER_DECODING = Decoding(max_tokens=9, stop=(" ;", " ."))


def get_chain_reply(prompt):
    return " 7" if prompt.endswith("=") else " step = 7"


def make_trace(text, margins=(), logprobs=None, prefill=""):
    tokens = [f" {word}" for word in text.split()]
    logprobs = [0.0] * len(tokens) if logprobs is None else logprobs
    return Trace(Prompt("q", prefill), "".join(tokens), tokens, logprobs, margins, "end")


@pytest.mark.parametrize(
    ("method", "prompt", "decoding"),
    [
        (direct, Prompt("q ?", " ="), ANSWER_DECODING),
        (scratchpad, Prompt("q ?", " <think>"), FULL_DECODING),
        (plain, Prompt("q ?"), FULL_DECODING),
        (partial(prefill, thoughts=["Oslo"]), Prompt("q ?", " <think> Oslo"), FULL_DECODING),
        (
            partial(few_shot, shots=[Example("a", "= 1"), Example("b", "= 2")]),
            Prompt("a ? = 1 ; b ? = 2 ; q ?"),
            FULL_DECODING,
        ),
    ],
)
def test_prompting_method_builds_expected_prompt_and_decoding(method, prompt, decoding):
    model = ScriptedModel(get_chain_reply)
    (result,) = method(model, ["q"], FORM)
    assert model.calls == [([prompt], decoding)]
    assert result.answer == "7" and [trace.prompt for trace in result.traces] == [prompt]


def test_prefill_rejects_fewer_thoughts_than_questions():
    with pytest.raises(ValueError, match="shorter"):
        prefill(ScriptedModel(get_chain_reply), ["a", "b"], FORM, ["Oslo"])


def test_zero_shot_generates_chain_then_answer():
    model = ScriptedModel(lambda prompt: " 7" if prompt.endswith("=") else " step ")
    (result,) = zero_shot(model, ["q"], FORM)
    assert model.calls == [
        ([Prompt("q ?", " <think>")], Decoding(max_tokens=9, stop=(" ;", " ="))),
        ([Prompt("q ?", " <think> step =")], ANSWER_DECODING),
    ]
    assert (result.answer, [trace.text for trace in result.traces]) == ("7", [" step ", " 7"])


def test_budget_forcing_appends_each_opening_then_forces_answer():
    model = ScriptedModel(lambda prompt: " 7" if prompt.endswith("=") else " hm")
    (result,) = budget_forcing(model, ["q"], FORM, [" Wait", " But"], thought_tokens=3)
    thinking = Decoding(max_tokens=3, stop=(" ;", " ="))
    assert model.calls == [
        ([Prompt("q ?", " <think> Wait")], thinking),
        ([Prompt("q ?", " <think> Wait hm But")], thinking),
        ([Prompt("q ?", " <think> Wait hm But hm =")], ANSWER_DECODING),
    ]
    assert (result.answer, result.tokens) == ("7", 3)


def test_self_consistency_returns_plurality_answer():
    model = ScriptedModel(lambda _: [" = 1", " lost", " lost", " lost", " = 2", " = 2", " = 3"])
    (result,) = self_consistency(model, ["q"], FORM, n=7, temperature=1.5, seed=4)
    sampling = replace(FULL_DECODING, n=7, temperature=1.5, seed=4)
    assert model.calls == [([Prompt("q ?", " <think>")], sampling)]
    assert (result.answer, len(result.traces)) == ("2", 7)


def test_self_consistency_passes_prompts_through():
    model = ScriptedModel(get_chain_reply)
    self_consistency(model, [Prompt("custom")], FORM)
    assert model.calls == [([Prompt("custom")], replace(FULL_DECODING, n=16, temperature=0.7))]


def test_weighted_vote_sums_length_normalized_probabilities():
    def make_reply(answer, probability, length=2):
        return make_trace(
            "step " * (length - 2) + f"= {answer}", logprobs=[log(probability)] * length
        )

    assert (
        compute_weighted_vote([make_reply(1, 0.2), make_reply(1, 0.2), make_reply(2, 0.5, 9)], TINY)
        == "2"
    )
    assert (
        compute_weighted_vote([make_reply(2, 0.5), make_reply(1, 0.3), make_reply(1, 0.3)], TINY)
        == "1"
    )
    assert compute_weighted_vote([make_trace("lost")], TINY) is None
    assert compute_weighted_vote([make_reply(1, 0.9), make_trace("", prefill=" = 2")], TINY) == "2"
    assert (
        compute_weighted_vote(
            [make_trace("", prefill=" = 2"), make_reply(1, 0.6), make_reply(1, 0.6)], TINY
        )
        == "1"
    )
    with pytest.raises(InputError, match="needs log-probabilities"):
        compute_weighted_vote([make_trace("= 1", logprobs=[])], TINY)


def test_cot_decoding_branches_without_prefill():
    paths = [make_trace("= 1", [0, 0.9]), make_trace("= 2", [0, 0.5]), make_trace("= 2", [0, 0.5])]
    calls = []

    class BranchingModel:
        def generate(self, prompts, decoding):
            calls.append((prompts, decoding))
            return [paths]

    assert cot_decoding(BranchingModel(), ["q"], FORM) == [Result("2", paths)]
    assert cot_decoding(BranchingModel(), ["q"], FORM, k=3, summed=False) == [Result("1", paths)]
    branching = replace(FULL_DECODING, branch=True, logprobs=True)
    assert calls == [([Prompt("q ?")], replace(branching, n=k)) for k in (10, 3)]


def test_cot_decoding_ignores_path_without_answer():
    paths = [
        make_trace("lost", [1]),
        make_trace("= 1", [0, 0.2]),
        make_trace("= 2", [0, 0.9]),
        make_trace("= 2", [0, 0.1]),
    ]
    assert select_answer_by_confidence(paths, TINY, summed=False) == "2"
    assert select_answer_by_confidence(paths[:1], TINY, summed=True) is None
    assert compute_path_confidence(paths[0], TINY) == confidence([0.5], []) == 0


def test_confidence_uses_only_answer_tokens():
    trace = make_trace("x = a b", [1, 1, 0.2, 0.4], prefill=" <think>")
    assert compute_path_confidence(trace, TINY) == pytest.approx(0.3)
    tokens = [" = ", "7", " ."]  # the adjacent tokens border the answer's span
    trace = Trace(Prompt("q"), "".join(tokens), tokens, [0] * 3, [1, 0.25, 1], "end")
    assert compute_path_confidence(trace, ONE_WORD) == 0.25


@pytest.mark.parametrize(
    "to_question", [str, partial(Question, answer=7)], ids=["text", "Question"]
)
def test_auto_cot_selects_central_short_question_and_reports_empty_cluster(to_question):
    texts = ["long " * 61, "rambling", "good " * 60, "farther", "far", "rambling too"]
    questions = [to_question(text) for text in texts]
    vectors = np.array([[0], [0.1], [-0.2], [0.5], [-0.4], [50]], np.float32)

    def get_reply(prompt):
        return " 7." if prompt.endswith("is") else "\nStep.\n" * (6 if "rambling" in prompt else 5)

    examples, empty_clusters = auto_cot(
        ScriptedModel(get_reply), questions, english(), vectors, count=2
    )
    assert (
        examples == [(texts[2], "Step.\n\n" * 4 + "Step. The answer is 7.")]
        and len(empty_clusters) == 1
    )


def test_auto_cot_retries_only_clusters_without_example():
    texts = [f"hard {i}" for i in range(5)] + ["fine"] + [f"easy {i}" for i in range(6)]
    offsets = np.array([0, 1, -2, 3, -5, 6], np.float32)
    vectors = np.concatenate([offsets, offsets + 100])[:, None]
    model = ScriptedModel(lambda prompt: "" if "hard" in prompt or prompt.endswith(">") else " 7")
    examples, empty_clusters = auto_cot(model, texts, FORM, vectors, count=2)
    assert [len(batch) for batch in model.prompt_batches] == [8, 8, 2, 2]
    assert sorted(examples) == [("easy 0", "= 7"), ("fine", "= 7")] and empty_clusters == []


def test_auto_cot_defaults_to_eight_examples_and_rejects_fewer_questions():
    vectors = np.arange(8, dtype=np.float32)[:, None]
    model = ScriptedModel(lambda _: " 7")
    assert len(auto_cot(model, list("abcdefgh"), FORM, vectors)[0]) == 8
    with pytest.raises(InputError, match="at least 8 questions, got 7"):
        auto_cot(model, list("abcdefg"), FORM, vectors[:7])


def test_auto_cot_rejects_truncated_chain():
    truncated = make_trace("step")._replace(stop="length")
    assert not has_short_chain(Result("7", [truncated, make_trace("7")]))


def to_partition(clusters):
    return {frozenset(members) for members in clusters}


def test_separated_clusters_match_scikit_learn():
    noise = np.random.default_rng(0).random((60, 6), np.float32)
    vectors = noise + 3 * np.eye(6, dtype=np.float32)[np.arange(60) % 6]
    labels = sklearn.cluster.KMeans(6, n_init=10, random_state=3).fit_predict(vectors)
    expected = [np.flatnonzero(labels == cluster) for cluster in range(6)]
    assert to_partition(cluster_vectors(vectors, 6, seed=3)) == to_partition(expected)


def test_clustering_is_deterministic_given_seed():
    vectors = np.random.default_rng(0).random((60, 5), np.float32)
    first, repeated, other = (
        to_partition(cluster_vectors(vectors, 6, seed=seed)) for seed in (3, 3, 4)
    )
    assert first == repeated != other


def test_uncertainty_measures():
    assert compute_disagreement([1, 1, None, None]) == 0.75
    assert compute_entropy([1, 1, 2, None, None]) == pytest.approx(
        scipy.stats.entropy([2, 1, 1, 1])
    )
    assert (compute_variance([1, 3, None]), compute_variance([None])) == (1, inf)
    with pytest.raises(InputError, match=r"^variance needs numeric answers .*'fox'"):
        compute_variance(["fox"])


def test_self_confidence_prompt_contains_model_reply():
    def get_reply(prompt):
        if not prompt.startswith("Question"):
            return " = 7"
        return {"a": "Very confident.", "b": "Not confident", "c": "Who knows"}[prompt[10]]

    model = ScriptedModel(get_reply)
    assert query_self_confidence(model, ["a", "b", "c"], FORM) == [0, 2, 1.5]
    assert model.prompt_batches[1][0] == (
        "Question: a\nProposed solution: <think> = 7\n\nHow sure is this solution? "
        "Reply with one of: very confident, confident, not confident, wrong answer."
    )
    assert model.decodings[1] == Decoding(max_tokens=16)


def test_uncertainty_defaults_to_disagreement_of_ten_samples():
    model = ScriptedModel(lambda _: [" = 1", " = 2"])
    assert estimate_uncertainty(model, ["q"], FORM) == [0.2]
    assert estimate_uncertainty(model, ["q"], FORM, "variance", k=4, seed=3) == [0.25]
    sampling = replace(FULL_DECODING, n=10, temperature=0.7)
    prompts = [Prompt("q ?", " <think>")]
    assert model.calls == [(prompts, sampling), (prompts, replace(sampling, n=4, seed=3))]


@pytest.mark.parametrize("measure", MEASURE_NAMES)
def test_active_prompt_accepts_questions_and_returns_texts(measure):
    model = ScriptedModel(lambda prompt: "Not confident" if "hard" in prompt else "Confident: 7.")
    questions = [Question("easy", 7), Question("hard", 8)]
    assert active_prompt(model, questions, english(), n=1, measure=measure) == ["hard"]


def test_active_prompt_defaults_to_eight_questions_and_forwards_seed():
    model = ScriptedModel(get_chain_reply)
    assert active_prompt(model, list("abcdefghi"), FORM) == list("abcdefgh")
    active_prompt(model, ["a"], FORM, seed=3)
    assert [decoding.seed for decoding in model.decodings] == [0, 3]


def test_unknown_measure_is_rejected_before_any_call():
    model = ScriptedModel(str)
    with pytest.raises(InputError, match="unknown measure 'spread'; use one of: disagreement"):
        active_prompt(model, ["easy"], english(), measure="spread")
    assert model.calls == []


def test_sentence_embedding_is_independent_of_batch(tmp_path, monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    tokenizer = BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    torch.manual_seed(0)
    model = BertModel(
        BertConfig(
            vocab_size=7,
            hidden_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=8,
        )
    ).eval()
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path)
    monkeypatch.setattr("cot.methods.auto_cot._EMBEDDING_MODEL", str(tmp_path))
    monkeypatch.setattr("cot.methods.auto_cot._EMBEDDING_BATCH_SIZE", 3)

    texts = ["a b a b", "b", "a " * 300, "b a", "b b b"]
    for text, vector in zip(texts, embed_sentences(texts), strict=True):
        tokens = tokenizer(" ".join(text.split()[:254]), return_tensors="pt")  # plus CLS and SEP
        mean = model(**tokens).last_hidden_state[0].mean(dim=0)
        assert vector == pytest.approx((mean / mean.norm()).tolist(), abs=1e-5)


def test_auto_cot_forwards_seed_to_clustering(monkeypatch):
    seeds = []
    monkeypatch.setattr(
        "cot.methods.auto_cot.cluster_vectors",
        lambda *arguments: seeds.append(arguments[2]) or [[0]],
    )
    for options in ({}, {"seed": 5}):
        auto_cot(ScriptedModel(lambda _: " 7"), ["a"], FORM, None, count=1, **options)
    assert seeds == [0, 5]
