"""`cot solve`. As in a SAT solver's output, comments start with "c" and the answer with "s"."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
lazy from tqdm import tqdm

import cot
from cot.cli.options import Device, Positive
from cot.core import Decoding, Prompt
from cot.errors import InputError
from cot.pencil.rule import iterate_contexts
from cot.pencil.task import run_of
from cot.pencil.tasks.dimacs import read_formula
from cot.pencil.tasks.qbf import Qbf, QbfTask
from cot.pencil.tasks.sat import Sat, SatTask
from cot.places import find_course, recipe_named
lazy from cot.pencil.scoring import extract_answer
lazy from cot.pencil.training import LongThoughts
lazy from cot.training.trained_model import TrainedModel

_TASK_TYPES = {Qbf: QbfTask, Sat: SatTask}
_ANIMATED_ERASURES = 200  # --watch prints each of these, and then only one per _PRINT_INTERVAL
_PRINT_INTERVAL = 50
_BAR_WIDTH = 20


def run_solve(
    file: Path | None = None,
    /,
    *,
    model: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    watch: bool = False,
    max_tokens: Positive = 10_000_000,
    device: Device = "cpu",
) -> None:
    """Decide a SAT or QBF formula with PENCIL, which erases finished thoughts.

    This formula.cnf has two variables and two clauses, (x1 or x2) and (not x1):
      p cnf 2 2
      1 2 0
      -1 0

    For example:
      cot solve formula.cnf --watch

    Args:
        file: The formula, in the DIMACS or QDIMACS format. Required.
        model: Use a trained tiny model instead of the procedure. Takes an optional recipe name.
        watch: Print the context at each erasure.
        max_tokens: Stop with no answer after this many tokens of thought.
    """
    if file is None and model:  # in `--model RECIPE FILE`, the option consumes FILE too
        file = Path(model.pop())
    if file is None or len(model or []) > 1:
        raise InputError("expected one FILE, and at most one recipe name after --model")
    formula = read_formula(file)
    if model is None:
        run: Iterable[str] = run_of(formula)
        print("c by the procedure, with no model")
    else:
        course = find_course()
        default_recipe = course.find_default_recipe(_TASK_TYPES[type(formula)])
        recipe = recipe_named(model[0], course) if any(model) else default_recipe
        _check_in_distribution(formula, recipe)
        run = _generate_run(formula, cot.load(recipe, device=device, course=course))
        print(f"c by the trained model {recipe.name}")

    contexts = iterate_contexts(chain(formula.prompt(), run))
    contexts = _print_erasures(contexts) if watch else _show_progress(contexts)
    max_token_count = len(formula.prompt()) + max_tokens
    max_length = 0
    for token_count, context in enumerate(contexts, 1):
        max_length = max(max_length, len(context))
        if token_count > max_token_count:
            print("s UNKNOWN")
            raise InputError(f"no answer after {max_tokens:,} tokens; increase --max-tokens")
    answer = context[-1]
    if model is not None and answer != formula.truth():
        raise InputError(f"the model answered {answer}, which is incorrect; omit --model")
    print(f"c longest context: {token_count:,} tokens as a plain chain, {max_length:,} with PENCIL")
    print("s SATISFIABLE" if answer == "True" else "s UNSATISFIABLE")


def _show_progress(contexts: Iterator[list[str]]) -> Iterator[list[str]]:
    """Start the progress bar late, since importing tqdm takes longer than a small formula."""
    yield from islice(contexts, 100_000)
    for context in contexts:  # runs at most once
        remaining = chain([context], contexts)
        yield from tqdm(remaining, initial=100_000, unit=" tokens", delay=1, leave=False)


def _print_erasures(contexts: Iterable[list[str]]) -> Iterator[list[str]]:
    """Yield `contexts` unchanged, and print a line for each one that an erasure has shortened."""
    print("c one line per erasure: context length before and after, # kept, . erased, last tokens")
    column_count = shutil.get_terminal_size().columns - 1
    previous_length = 0
    erasure_count = 0
    scale = 1.0  # tokens per character of the bar; it grows so that the longest context fits
    for context in contexts:
        if len(context) <= previous_length:
            erasure_count += 1
            scale = max(scale, previous_length / _BAR_WIDTH)
            if erasure_count < _ANIMATED_ERASURES or erasure_count % _PRINT_INTERVAL == 0:
                print(_format_erasure(context, previous_length, scale, column_count), flush=True)
            if erasure_count < _ANIMATED_ERASURES and sys.stdout.isatty():
                time.sleep(0.05)
        previous_length = len(context)
        yield context


def _format_erasure(context: list[str], previous_length: int, scale: float, width: int) -> str:
    bar = ("#" * round(len(context) / scale)).ljust(round(previous_length / scale), ".")
    prefix = f"c {previous_length:5} -> {len(context):<5} {bar:{_BAR_WIDTH}} "
    last_tokens = context[-30:]
    while len(" ".join(last_tokens)) > max(10, width - len(prefix)):
        del last_tokens[0]  # a truncated token could be read as another, such as 2 for -2
    return prefix + " ".join(last_tokens)


def _check_in_distribution(formula: Sat | Qbf, recipe: LongThoughts) -> None:
    """Raise unless `recipe` is a PENCIL model that was trained on formulas of this shape."""
    task = recipe.task
    task_type = _TASK_TYPES[type(formula)]
    if not isinstance(task, task_type) or not task.chain or not recipe.erasing:
        raise InputError(f"{recipe.name} is not a PENCIL model for {task_type.__name__}")

    shapes = [(size, task.get_clause_count(size)) for size in sorted(set(task.sizes))]
    shape = (len(formula.quantifiers), len(formula.clauses))
    is_3cnf = all(len(clause) == len(set(map(abs, clause))) == 3 for clause in formula.clauses)
    if shape not in shapes or not is_3cnf:
        raise InputError(
            f"{recipe.name} was trained on 3-CNF formulas with (variables, clauses) in {shapes}. "
            f"This formula has {shape}{'' if is_3cnf else ' and is not 3-CNF'}; omit --model"
        )


def _generate_run(formula: Sat | Qbf, trained_model: TrainedModel) -> list[str]:
    """Return every token that the model generates, including those that are erased later."""
    decoding = Decoding(max_tokens=trained_model.task.form.max_tokens)
    ((trace,),) = trained_model.model.generate([Prompt(" ".join(formula.prompt()))], decoding)
    run = trace.text.split()
    if extract_answer(trace) not in ("True", "False"):
        raise InputError(f"the model gave no answer in {len(run)} tokens (stop={trace.stop!r})")
    return run
