"""The ways to select the examples (shots) of a few-shot prompt from a dataset."""

import sys
from collections.abc import Sequence
from pathlib import Path
from random import Random

from cot.core import Example
from cot.errors import InputError
from cot.methods.base import Context, Settings
from cot.storage.files import write_atomically
from cot.storage.tables import encode_table, escape_formula, read_table, unescape_formula
from cot.tasks.dataset import Dataset
lazy from cot.methods.active_prompt import active_prompt
lazy from cot.methods.auto_cot import auto_cot, embed_sentences, embed_word_counts

_MAX_TINY_SHOT_COUNT = 3  # no training prompt of a tiny model has more examples


def load_shots(context: Context, with_chains: bool) -> Sequence[Example]:
    count = _get_shot_count(context)
    shots = context.dataset.get_shots(count, with_chains)
    if len(shots) < count:
        print(f"There are only {len(shots)} examples, not {count}", file=sys.stderr)
    return shots


def generate_auto_cot_shots(context: Context) -> Sequence[Example]:
    model, dataset, settings, _ = context
    texts = list(_sample_pool(context))
    if dataset.is_english:
        vectors = embed_sentences(texts)
    else:
        vectors = embed_word_counts(texts, dataset.task.vocabulary())
    count = _get_shot_count(context)
    shots, empty_clusters = auto_cot(model, texts, dataset.form, vectors, count, settings.seed)
    if empty_clusters:
        print(
            f"auto-cot: {len(empty_clusters)} of {count} clusters "
            f"had no short question with a short chain: {empty_clusters}"
        )
    return shots


def request_annotated_shots(context: Context) -> Sequence[Example]:
    """Write the most uncertain questions to annotate.csv, unless it exists, and read it back."""
    model, dataset, settings, output_directory = context
    if output_directory is None:
        raise InputError("active-prompt writes a file to annotate; use it through cot eval")
    if not dataset.is_english and settings.uncertainty == "self-confidence":
        raise InputError("a tiny model cannot state its confidence; choose another --uncertainty")
    path = output_directory / "annotate.csv"
    if not path.exists():
        solutions = _sample_pool(context)
        selection = (_get_shot_count(context), settings.uncertainty, settings.seed)
        texts = active_prompt(model, list(solutions), dataset.form, *selection)
        rows = [(escape_formula(text), escape_formula(solutions[text])) for text in texts]
        write_atomically(path, encode_table([("question", "solution"), *rows]))
    return _read_annotations(path, dataset)


def _get_shot_count(context: Context) -> int:
    count = context.settings.shots
    if context.dataset.is_english or count <= _MAX_TINY_SHOT_COUNT:
        return count
    if count != Settings.shots:
        print(f"A tiny model takes {_MAX_TINY_SHOT_COUNT} examples, not {count}", file=sys.stderr)
    return _MAX_TINY_SHOT_COUNT


def _sample_pool(context: Context) -> dict[str, str]:
    """Sample the candidates for examples. Each text maps to its solution, or to ""."""
    pool = context.dataset.pool
    questions = Random(context.settings.seed).sample(pool, min(context.settings.pool, len(pool)))
    return {question.text: question.solution for question in questions}


def _read_annotations(path: Path, dataset: Dataset) -> list[Example]:
    test_texts = {question.text for question in dataset.test}
    table = read_table(path, ("question", "solution"))
    columns = [table.get_column_index("question"), table.get_column_index("solution")]
    shots = []
    for line, cells in table.rows.items():
        texts = [unescape_formula(cells[column]).replace("\r\n", "\n") for column in columns]
        question, solution = map(str.strip, texts)
        if not solution:
            raise InputError(
                f"{path}, line {line}: write a worked solution that ends in "
                f"'{dataset.form.cue.strip()} ...', and run this again"
            )
        if question in test_texts:
            raise InputError(f"{path}, line {line}: a scored question cannot be an example")
        shots.append(Example(question, solution))
    return shots
