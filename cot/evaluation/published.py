"""Loaders for published data: GSM8K, and the recorded outputs of large models."""

import ast
import csv
import json
import re
from functools import cache
from typing import Any, NamedTuple

from cot.core import Example, Question
from cot.evaluation.files import DataOptions, read_questions
from cot.storage.downloads import fetch_file


def load_jsonl(suffix: str) -> list[Any]:
    return [json.loads(line) for line in fetch_file(suffix).read_bytes().splitlines()]


@cache
def load_gsm8k(split: str = "test") -> list[Question]:
    path = fetch_file(f"grade_school_math/data/{split}.jsonl")
    questions, _, _ = read_questions(path, DataOptions(kind="number"))
    return questions


def load_gsm8k_examples(style: str) -> list[Example]:
    """Return the eight examples of Wei et al. `style` is "COT" or "standard"."""
    text = fetch_file(f"GSM8K/{style}_prompt.txt").read_text()
    pairs = re.findall(r"Q:(.*?)\nA:(.*?)(?=\n\nQ:|\Z)", text, re.DOTALL)
    return [Example(question.strip(), answer.strip()) for question, answer in pairs]


def load_completions(dataset: str, model: str, style: str) -> list[str]:
    """Return the completion of each test question, as published by Lyu et al."""
    rows = load_jsonl(f"{dataset}/test/{model}_{style}/predictions.jsonl")
    return [row["completion"] for row in sorted(rows, key=lambda row: row["id"])]


def load_big_bench(task: str, style: str) -> list[dict[str, str]]:
    """Return code-davinci-002's outputs on a task of BIG-Bench Hard."""
    path = fetch_file(f"002-{style}/{task}_few_shot_template_0-255000.json")
    return list(json.loads(path.read_bytes())["outputs"])


class LoggedReply(NamedTuple):
    question: str
    reply: str
    is_correct: bool  # according to the authors' own answer extraction


def load_zero_shot_log(task: str, trigger: bool) -> list[LoggedReply]:
    """Return text-davinci-002's replies from Kojima et al., with or without their trigger."""
    text = fetch_file(f"log/{task}_zero_shot{'_cot' if trigger else ''}.log").read_text()
    entry_pattern = (
        r"_th_sampling\nQ: (.*?)\nA:(.*?)\npred_before :.*?\npred_mode : ([^\n]*)\nGT : ([^\n]*)"
    )
    replies = []
    for question, reply, answer, truth in re.findall(entry_pattern, text, re.DOTALL):
        replies.append(LoggedReply(question, reply, answer == truth))
    return replies


def load_sampled_answers() -> list[tuple[Question, dict[str, int]]]:
    """Return 1,000 GSM8K training questions, with ten chains' answer counts from Diao et al."""
    samples = []
    for line in fetch_file("gsm8k_fair_few_shot_k=10.txt").read_text().splitlines():
        index, _, answer_counts = ast.literal_eval(line.partition(", uncertainty")[0])
        samples.append((load_gsm8k("train")[index], answer_counts))
    return samples


def load_game24_log(run: str) -> list[Any]:
    """Return GPT-4's log for each of the 100 puzzles of the Tree of Thoughts paper."""
    return list(json.loads(fetch_file(f"{run}_start900_end1000.json").read_bytes()))


def load_sorting_inputs(length: int) -> list[tuple[str, ...]]:
    """Return the Graph of Thoughts paper's lists of `length` digits."""
    lines = fetch_file(f"sorting_{length:03}.csv").read_text().splitlines()
    digit_lists = [json.loads(row["Unsorted"]) for row in csv.DictReader(lines)]
    return [tuple(map(str, digits)) for digits in digit_lists]
