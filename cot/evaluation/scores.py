"""Each method's accuracy and cost, as a table and as an HTML page of its replies."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from cot.core import Question, Result, Trace
from cot.documents.pages import render_template
from cot.stats import gain, rate
from cot.storage.outputs import OutputDirectory
from cot.storage.tables import align_columns
from cot.tasks.dataset import Dataset

# The page of replies shows this many questions for each verdict, and replies for each question.
_MAX_CASE_COUNT = 500
_MAX_REPLY_COUNT = 5
_CONTEXT_LENGTH = 2_000  # characters shown on each side of the answer


class ScoredSample(NamedTuple):
    number: int  # of the question, from 1
    question: Question
    answer: Hashable | None
    traces: list[Trace]
    omitted_count: int  # of the replies


@dataclass
class Score:
    """One method's score. It retains few traces, so a long run needs little memory."""

    outcomes: list[bool] = field(default_factory=list)  # whether each answer is correct
    token_count: int = 0  # generated tokens
    truncated_count: int = 0  # questions on which a reply reached the token limit
    verdicts: Counter[str] = field(default_factory=Counter)  # "no answer", "wrong" or "right"
    cases: dict[str, list[ScoredSample]] = field(
        default_factory=lambda: defaultdict(list)
    )  # by verdict
    is_voted: bool = False  # several replies of an unknown method were aggregated by a vote

    @property
    def unanswered_count(self) -> int:
        return self.verdicts["no answer"]

    def add_result(self, question: Question, result: Result, count_truncated: bool = True) -> None:
        is_correct = result.answer == question.answer
        self.outcomes.append(is_correct)
        self.token_count += result.tokens
        if count_truncated and any(trace.stop == "length" for trace in result.traces):
            self.truncated_count += 1

        verdict = "right" if is_correct else "no answer" if result.answer is None else "wrong"
        self.verdicts[verdict] += 1
        if len(self.cases[verdict]) < _MAX_CASE_COUNT:
            shown = result.traces[-_MAX_REPLY_COUNT:]
            traces = [trace._replace(tokens=(), logprobs=(), margins=()) for trace in shown]
            omitted_count = len(result.traces) - len(shown)
            case = ScoredSample(len(self.outcomes), question, result.answer, traces, omitted_count)
            self.cases[verdict].append(case)

    def to_json(self) -> dict[str, object]:
        return {
            "accuracy": rate(self.outcomes)._asdict(),
            "right": sum(self.outcomes),
            "tokens": self.token_count,
            "cut_off": self.truncated_count,
            "unread": self.unanswered_count,
        }


def format_score_table(scores: Mapping[str, Score]) -> str:
    """Return a row for each method, with its gain over the first method."""
    first_name, first = next(iter(scores.items()))
    header = "method", "accuracy", f"against {first_name}", "tokens written", "cut off", "no answer"
    rows: list[Sequence[object]] = [header]
    for name, score in scores.items():
        difference = "" if score is first else gain(score.outcomes, first.outcomes)
        counts = f"{score.token_count:,}", score.truncated_count, score.unanswered_count
        rows.append((name, rate(score.outcomes), difference, *counts))
    return "\n".join(align_columns(rows))


def write_page(
    directory: OutputDirectory, name: str, title: str, dataset: Dataset, scores: Mapping[str, Score]
) -> None:
    split_reply = partial(_split_reply, dataset)
    values = {"title": title, "rule": dataset.rule, "scores": scores}
    page = render_template("replies.html", rate=rate, split_reply=split_reply, **values)
    directory.write_file(name, page)


def _split_reply(dataset: Dataset, trace: Trace) -> tuple[str, str, str]:
    """Return the text before the extracted answer, the answer's span, and the text after it."""
    reply = trace.reply
    extracted = None if dataset.is_search else dataset.form.read(reply)
    start, end = (extracted.start, extracted.end) if extracted else (len(reply), len(reply))
    before = reply[max(0, start - _CONTEXT_LENGTH) : start]
    after = reply[end : end + _CONTEXT_LENGTH]
    if start > _CONTEXT_LENGTH:
        before = f"[{start - _CONTEXT_LENGTH:,} characters] … {before}"
    if len(reply) > end + _CONTEXT_LENGTH:
        after = f"{after} … [{len(reply) - end - _CONTEXT_LENGTH:,} characters]"
    return before, reply[start:end], after
