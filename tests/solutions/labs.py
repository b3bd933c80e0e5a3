"""Correct solutions to the labs, independent of the reference solutions."""

import random

import numpy as np


def attention(q, k, v):
    q, k, v = np.array(q), np.array(k), np.array(v)
    scores = q @ k.T / np.sqrt(q.shape[1])
    scores[np.triu_indices(len(q), 1)] = -np.inf
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True) @ v


def make_scratchpad_example(question, facts):
    known = {(name, relation): answer for name, relation, answer in facts}
    name, first, second = question.split()
    bridge = known[name, first]
    return question + " <think>", f"{bridge} {second} = {known[bridge, second]}"


def teach_scratchpad(facts, allowed):
    scratchpads = [make_scratchpad_example(question, facts) for question in allowed]
    direct = [(prompt.replace("<think>", "="), text.split()[-1]) for prompt, text in scratchpads]
    single_facts = [(f"{name} {relation} =", answer) for name, relation, answer in facts]
    return scratchpads + direct + single_facts


def cross_the_bridge(facts, n):
    cities = [name for name, relation, _ in facts if relation == "leader"]
    relations = ["home", "school", "workplace", "birthplace"] * (n // 4)
    random.shuffle(relations)
    pairs = zip(cities[:n], relations, strict=False)
    return [make_scratchpad_example(f"{city} leader {relation}", facts) for city, relation in pairs]


def spend_the_budget(model, budget):
    reply = ""
    for swap in (2, 4, 6, 8):
        reply = f"{reply} @{swap}"
        reply = f"{reply} {model(reply, 1, 0)}"
    return model(reply + " =", 1, 0)
