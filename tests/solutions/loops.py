"""A correct solution with explicit loops, as a beginner would write it."""

import itertools
import math
import random


def plurality(answers):
    best = None
    for answer in answers:
        if answer is not None and (best is None or answers.count(answer) > answers.count(best)):
            best = answer
    return best


def vote_accuracy(probs, n):
    if n <= 0 or any(math.isnan(p) or p < 0 for p in probs) or abs(1 - sum(probs)) > 1e-6:
        raise ValueError
    total = 0
    for other_counts in itertools.product(range(n // 2 + 1), repeat=len(probs) - 1):
        counts = [n - sum(other_counts), *other_counts]
        if counts[0] == max(counts):
            probability = math.factorial(n)
            for p, count in zip(probs, counts, strict=True):
                probability *= p**count / math.factorial(count)
            total += probability / counts.count(counts[0])
    return total


def sample(logits, temperature, n, seed):
    random.seed(seed)
    tokens = []
    for _ in range(n):  # the largest score after Gumbel noise is a draw from the softmax
        scores = [x - temperature * math.log(random.expovariate(1)) for x in logits]
        tokens.append(scores.index(max(scores)))
    return tokens


def split(combinations, share, seed):
    unseen = list(dict.fromkeys(combinations))
    random.Random(seed).shuffle(unseen)
    shown = []
    for _ in range(round(share * len(unseen))):
        shown.append(unseen.pop())
    return shown, unseen


def scratchpad_example(person, first, bridge, second, answer):
    inputs = [person, first, second, "<think>", bridge, second, "=", answer]
    return inputs, [*inputs[1:], "<end>"], [0, 0, 0, 1, 1, 1, 1, 1]


def prefill(generate, question, bridge):
    words = generate(" ".join([question, "<think>", bridge])).split()
    return words[words.index("=") + 1]


def confidence(probs, answer_tokens):
    total = 0
    for position in answer_tokens:
        rest = list(probs[position])
        rest.remove(max(rest))
        total += (max(probs[position]) - max(rest)) / len(answer_tokens)
    return total


def keep_best(states, values, breadth):
    best = []
    while states and len(best) < breadth:
        i = values.index(max(values))
        values.pop(i)
        best.append(states.pop(i))
    return best


def reduce(tokens):
    context = []
    for token in tokens:
        if token == "[RETURN]":
            answer = []
            while context and context[-1] != "[SEP]":
                answer.insert(0, context.pop())
            while context and context[-1] != "[CALL]":
                context.pop()
            if not context:
                raise ValueError
            context[-1:] = answer
        else:
            context.append(token)
    return context
