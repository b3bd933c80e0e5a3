"""Auto-CoT: diverse examples that the model generates itself. Zhang et al. 2022, arXiv 2210.03493.

A model's own chains can serve as few-shot examples, but its errors are correlated across similar
questions. So embed the questions, cluster the vectors, and select one example per cluster:

>>> vectors = embed_word_counts(["2 + 3", "2 * 3 * 4", "4 + 4", "3 * 3 * 3"], ["+", "*"])
>>> sorted(cluster_vectors(vectors, count=2, seed=0))
[[0, 2], [1, 3]]
"""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import torch
lazy from scipy.cluster.vq import kmeans, vq
lazy from transformers import AutoModel, AutoTokenizer

from cot.core import Example, Format, Model, Questions, Result, get_question_texts
from cot.errors import InputError
from cot.methods.prompting import zero_shot
from cot.reasoning_tags import mask_thoughts

_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_EMBEDDING_BATCH_SIZE = 64
# The paper keeps only short examples, whose chains are more often correct.
_MAX_QUESTION_WORDS = 60
_MAX_CHAIN_LINES = 5
_BATCH_SIZE = 4  # candidates of each cluster in one call to the model

Vectors = NDArray[np.float32]  # [question count, embedding width]


def auto_cot(
    model: Model,
    questions: Questions,
    form: Format,
    vectors: Vectors,
    count: int = 8,
    seed: int = 0,
) -> tuple[list[Example], list[int]]:
    """From each of `count` clusters, select the most central short question with a short chain.

    Return the examples, and the indices of the clusters that have no such question.
    """
    texts = get_question_texts(questions)
    is_short = [len(text.split()) <= _MAX_QUESTION_WORDS for text in texts]
    clusters = cluster_vectors(vectors, count, seed)
    candidates = [[texts[i] for i in indices if is_short[i]] for indices in clusters]

    examples: dict[int, Example] = {}  # by cluster
    remaining = list(range(count))
    for start in range(0, max(map(len, candidates)), _BATCH_SIZE):
        batch = []
        for cluster in remaining:
            batch += [(cluster, text) for text in candidates[cluster][start : start + _BATCH_SIZE]]
        results = zero_shot(model, [text for _, text in batch], form)
        for (cluster, text), result in zip(batch, results, strict=True):
            if cluster in remaining and has_short_chain(result):
                examples[cluster] = Example(text, _extract_solution(result, form))
                remaining.remove(cluster)
    return [examples[cluster] for cluster in sorted(examples)], remaining


def has_short_chain(result: Result) -> bool:
    """Return whether a zero-shot chain is short, is not truncated, and has an answer."""
    chain = result.traces[0]
    lines = [line for line in chain.visible.splitlines() if line.strip()]
    return len(lines) <= _MAX_CHAIN_LINES and chain.stop == "end" and result.answer is not None


def _extract_solution(result: Result, form: Format) -> str:
    """Return the chain and its answer without the trigger, which few-shot replies do not have."""
    reply = result.traces[-1].reply
    if form.end_of_thought:  # a reasoning model's thought is too long for an example
        return mask_thoughts(reply).strip()
    return reply.removeprefix(form.trigger).strip()


def cluster_vectors(vectors: Vectors, count: int, seed: int) -> list[list[int]]:
    """Run k-means. Return each cluster's indices, sorted by distance from its centroid."""
    if len(vectors) < count:
        raise InputError(f"Auto-CoT needs at least {count} questions, got {len(vectors)}")
    centroids, _ = kmeans(vectors, count, iter=10, rng=np.random.default_rng(seed))  # 10 restarts
    labels, distances = vq(vectors, centroids)  # assigns each vector to its nearest centroid
    nearest_first = np.argsort(distances, kind="stable").tolist()
    return [[i for i in nearest_first if labels[i] == cluster] for cluster in range(count)]


def embed_word_counts(texts: Sequence[str], vocabulary: Sequence[str]) -> Vectors:
    """Return bag-of-words vectors, for questions in a task's own tokens."""
    counts = [[words.count(word) for word in vocabulary] for words in map(str.split, texts)]
    return np.array(counts, np.float32)


def embed_sentences(texts: Sequence[str]) -> Vectors:
    """Embed English as the model card specifies: mean-pool up to 256 tokens, then L2-normalise."""
    tokenizer: Any = AutoTokenizer.from_pretrained(_EMBEDDING_MODEL)
    model = AutoModel.from_pretrained(_EMBEDDING_MODEL).eval()
    by_length = np.argsort([len(text) for text in texts])  # similar lengths need less padding
    vectors = []
    for indices in batched(by_length.tolist(), _EMBEDDING_BATCH_SIZE, strict=False):
        chunk = [texts[i] for i in indices]
        batch = tokenizer(chunk, padding=True, truncation=True, max_length=256, return_tensors="pt")
        with torch.inference_mode():
            hidden = model(**batch).last_hidden_state  # [B, T, width]
            summed = (hidden * batch["attention_mask"][..., None]).sum(dim=1)
        vectors.append(torch.nn.functional.normalize(summed))  # the mean has the same direction
    original_order = np.argsort(by_length)
    return torch.cat(vectors).numpy()[original_order]
