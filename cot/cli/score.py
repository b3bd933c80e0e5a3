from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cot.cli.options import ClaimsDirectory
from cot.evaluation.datasets import format_first_question
from cot.evaluation.files import DataOptions
from cot.evaluation.rescore import score_predictions
from cot.places import find_course
from cot.stats import rate


def run_score(
    *,
    predictions: Path,
    data: str | None = None,
    completion_field: str | None = None,
    page: Path | None = None,
    data_options: Annotated[DataOptions | None, Parameter(name="*")] = None,
    claims: ClaimsDirectory = None,
) -> None:
    """Score a model's replies that were saved in a file.

    For example:
      cot score --data gsm8k --predictions predictions.jsonl
      cot score --predictions run/few-shot.jsonl --rule strict

    Args:
        predictions: A CSV, JSONL or JSON file with the replies in a field `completion`. A row is
            matched to its question by a field `question`, else by `id`, else by its position.
        data: The questions, as for `cot eval`. A METHOD.jsonl of `cot eval` needs none.
        completion_field: The field with the reply, if it has another name.
        page: The page of replies to write (default: ./NAME-replies.html, after the predictions).
    """
    page = page or Path(f"{predictions.stem}-replies.html")
    dataset, score = score_predictions(
        predictions,
        data,
        data_options or DataOptions(),
        completion_field,
        page,
        find_course(claims),
    )
    print(format_first_question(dataset))
    accuracy = rate(score.outcomes)
    print(f"accuracy {accuracy}, no answer in {score.unanswered_count}. Rule: {dataset.rule}.")
    if score.is_voted:
        print("Where a question has several replies, their most common answer counts.")
    print(f"The replies are in {page}")
