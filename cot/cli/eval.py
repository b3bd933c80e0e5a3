import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cot.cli.options import ClaimsDirectory, Positive
from cot.evaluation.datasets import format_first_question, load_dataset
from cot.evaluation.files import DataOptions
from cot.evaluation.model_spec import ModelSpec
from cot.evaluation.scores import format_score_table
from cot.methods.base import Settings
from cot.methods.registry import METHOD_REGISTRY, get_methods
from cot.places import find_course
from cot.tasks.registry import TASK_REGISTRY
lazy from cot.evaluation.evaluate import evaluate_model

_METHOD_HELP = (
    "A method to run; repeat the option to compare others with the first. One of: "
    + ", ".join(dict.fromkeys(method.name for method in METHOD_REGISTRY))
)
_DATA_HELP = (
    f"The questions: gsm8k, {', '.join(TASK_REGISTRY)}, your own tiny model's task, or a CSV, "
    "JSONL or JSON file with the fields `question` and `answer`. SVAMP, MultiArith, AQuA, "
    "CommonsenseQA, BIG-Bench Hard and MATH-500 are read as published."
)


def run_eval(
    *,
    spec: Annotated[ModelSpec, Parameter(name="*")],
    data: Annotated[str, Parameter(help=_DATA_HELP)],
    method: Annotated[list[str], Parameter(help=_METHOD_HELP)],
    out: Path | None = None,
    limit: Positive | None = None,
    train: Path | None = None,
    max_tokens: Positive | None = None,
    data_options: Annotated[DataOptions | None, Parameter(name="*")] = None,
    settings: Annotated[Settings | None, Parameter(name="*")] = None,
    claims: ClaimsDirectory = None,
) -> None:
    """Compare the accuracy and cost of methods on one model and one dataset.

    For example:
      cot eval --model worksheets --data arithmetic --method standard \\
               --method few-shot --out run

    Args:
        out: The output directory. It caches every reply, so the same command resumes
            (default: eval/MODEL-DATA).
        limit: Score only the first N questions.
        train: A file of other questions for few-shot examples, with the columns `question`,
            `answer` and `chain`.
        max_tokens: The token limit of a reply, with its thought (default: 256; 2,048 for math;
            16,384 for a reasoning model; the task's own limit for a tiny model).
    """
    course = find_course(claims)
    recipe_name = spec.get_recipe_name(course)
    dataset = load_dataset(data, recipe_name, data_options or DataOptions(), train, course)
    get_methods(method, dataset)  # rejects a wrong method before anything is printed
    print(format_first_question(dataset), flush=True)

    out = out or Path("eval", re.sub(r"\W+", "-", f"{spec.model}-{dataset.name}"))
    limits = {"limit": limit, "max_tokens": max_tokens}
    scores = evaluate_model(spec, dataset, method, out, settings=settings, course=course, **limits)
    print(f"{spec.model} on {dataset.name}. Rule: {dataset.rule}.")
    print(format_score_table(scores))
    if any(score.truncated_count for score in scores.values()):
        print("Replies were cut off. A larger --max-tokens, with another --out, lets them finish.")
    print(f"The replies are in {out / 'replies.html'}, and a plot is beside it.")
