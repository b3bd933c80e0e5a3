"""A correct solution that returns numpy and torch values."""

import numpy as np
import torch


def plurality(answers):
    votes = np.array([a for a in answers if a is not None])
    return votes[(votes[:, None] == votes).sum(1).argmax()] if len(votes) else None


def vote_accuracy(probs, n):
    p = torch.tensor(probs, dtype=torch.float64)
    if n < 1 or not (p >= 0).all() or abs(p.sum() - 1) > 1e-6:
        raise ValueError("bad input")
    if len(p) == 1:
        return p[0]
    grid = np.indices([n + 1] * (len(p) - 1)).reshape(len(p) - 1, -1).T
    counts = torch.tensor(grid, dtype=torch.float64)
    counts = torch.cat([counts, n - counts.sum(1, keepdim=True)], 1)[counts.sum(1) <= n]
    log_terms = (torch.xlogy(counts, p) - (counts + 1).lgamma()).sum(1)
    probability = (torch.tensor(n + 1.0).double().lgamma() + log_terms).exp()
    winners = counts == counts.amax(1, keepdim=True)
    return (probability * winners[:, 0] / winners.sum(1)).sum().float()


def sample(logits, temperature, n, seed):
    if temperature == 0:
        return np.full(n, np.argmax(logits))
    torch.manual_seed(seed)
    return torch.multinomial((torch.tensor(logits) / temperature).softmax(0), n, replacement=True)


def split(combinations, share, seed):
    shuffled = np.random.default_rng(seed).permutation(np.unique(combinations))
    return np.split(shuffled, [round(share * len(shuffled))])


def scratchpad_example(person, first, bridge, second, answer):
    text = np.array([person, first, second, "<think>", bridge, second, "=", answer, "<end>"])
    return text[:-1], text[1:], (torch.arange(8) > 2).float()


def prefill(generate, question, bridge):
    return np.array(generate(f"{question} <think> {bridge}").split())[-1]


def confidence(probs, answer_tokens):
    top = torch.tensor(probs)[answer_tokens].topk(2).values
    return (top[:, 0] - top[:, 1]).mean().nan_to_num()


def keep_best(states, values, breadth):
    return np.array(states)[np.argsort(-np.array(values), kind="stable")[:breadth]]


def reduce(tokens):
    tokens = np.array(tokens, dtype=object)
    while len(returns := np.flatnonzero(tokens == "[RETURN]")):
        sep = np.flatnonzero(tokens[: returns[0]] == "[SEP]").max()
        call = np.flatnonzero(tokens[:sep] == "[CALL]").max()
        tokens = np.delete(tokens, [*range(call, sep + 1), returns[0]])
    return tokens
