"""A correct solution in plain Python."""

import math
import random
from fractions import Fraction


def plurality(answers):
    votes = [a for a in answers if a is not None]
    return max(votes, key=votes.count) if votes else None


def vote_accuracy(probs, n):
    if n < 1 or not all(p >= 0 for p in probs) or abs(sum(probs) - 1) > 1e-6:
        raise ValueError("bad input")

    def sum_probabilities(counts, probability):
        remaining = n - sum(counts)
        if len(counts) == len(probs):
            return probability / counts.count(counts[0]) if remaining == 0 else 0
        max_count = min(remaining, counts[0]) if counts else remaining
        return sum(
            sum_probabilities(
                [*counts, c], probability * math.comb(remaining, c) * probs[len(counts)] ** c
            )
            for c in range(max_count + 1)
        )

    return Fraction(sum_probabilities([], 1.0))


def sample(logits, temperature, n, seed):
    if temperature == 0:
        return [logits.index(max(logits))] * n
    weights = [math.exp((x - max(logits)) / temperature) for x in logits]
    return random.Random(seed).choices(range(len(logits)), weights, k=n)


def split(combinations, share, seed):
    distinct = set(combinations)
    shown = set(random.Random(seed).sample(sorted(distinct), round(share * len(distinct))))
    return shown, distinct - shown


def scratchpad_example(person, first, bridge, second, answer):
    text = f"{person} {first} {second} <think> {bridge} {second} = {answer} <end>".split()
    return text[:-1], text[1:], [i >= 3 for i in range(8)]


def prefill(generate, question, bridge):
    return generate(question + " <think> " + bridge).split("=")[1].strip()


def confidence(probs, answer_tokens):
    gaps = [sorted(probs[i])[-1] - sorted(probs[i])[-2] for i in answer_tokens]
    return sum(gaps) / len(gaps) if gaps else 0


def keep_best(states, values, breadth):
    pairs = sorted(zip(values, states, strict=True), key=lambda pair: pair[0], reverse=True)
    return (state for _, state in pairs[:breadth])


def reduce(tokens):
    stack = []
    for token in tokens:
        if token != "[RETURN]":
            stack.append(token)
            continue
        sep = len(stack) - 1 - stack[::-1].index("[SEP]")
        call = sep - 1 - stack[:sep][::-1].index("[CALL]")
        stack = stack[:call] + stack[sep + 1 :]
    return stack
