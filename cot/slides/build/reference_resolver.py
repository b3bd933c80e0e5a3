"""Replace the references in the lecture's source with a run's results.

    {{figure ID NAME}}      a figure, such as 98.4%; a control's is named control.NAME
    {{sentence ID}}         the claim's statement; add control, limit or limit2 for a check's
    {{scope ID}}            its scope
    {{paper ID}}            its paper's finding and source
    {{plot ID 2}}           its second plot, with the caption; the default is 1
    {{transcript ID 1 3}}   its first and third transcripts

A plot or a transcript needs a line of its own.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cot.documents.diagrams import draw_diagrams
from cot.errors import InputError, MissingResultError
from cot.harness.labels import Labels
from cot.harness.provenance import is_draft
from cot.harness.results import CLAIM_TEST, BaseResult, ClaimResult, Run, Status, Transcript
from cot.harness.table import escape_markdown
from cot.slides.build.charts import Picture, list_charts
from cot.slides.build.source_parser import REFERENCE, Chapter, LectureSource, SlideSource
from cot.storage.files import hash_values

# A block that is not text: a diagram's source, or a reference to a plot or a transcript.
_BLOCK = re.compile(
    r"^```diagram *\n(?P<diagram>.*?)^``` *$|^\{\{\s*(?:plot|transcript)\s.*?\}\} *$",
    re.DOTALL | re.MULTILINE,
)

Block = str | Picture | Transcript  # a str is Markdown


class ResolvedSlide(NamedTuple):
    title: str
    blocks: list[Block]
    notes: str
    claims: list[ClaimResult]


@dataclass
class Lecture:
    chapters: list[tuple[Chapter, list[ResolvedSlide]]] = field(default_factory=list)
    skipped_count: int = 0  # slides that need a result that this run lacks
    errors: list[str] = field(default_factory=list)  # references that no run could resolve


def resolve_lecture(source: LectureSource, run: Run) -> Lecture:
    """Omit each slide that cannot be resolved, and each chapter whose claims all lack results."""
    resolver = _Resolver(run, source.labels)
    lecture = Lecture()
    for chapter in source.chapters:
        slides = []
        for slide_source in chapter.slides:
            try:
                slides.append(resolver.resolve_slide(slide_source))
            except MissingResultError:
                lecture.skipped_count += 1
            except InputError as error:
                lecture.errors.append(f"{slide_source.location}: {error}")
        needs_results = any(slide_source.claim_ids for slide_source in chapter.slides)
        if any(slide.claims for slide in slides) or not needs_results:
            lecture.chapters.append((chapter, slides))
    return lecture


class _Resolver(NamedTuple):
    run: Run
    labels: Labels

    def resolve_slide(self, source: SlideSource) -> ResolvedSlide:
        claims = [self._get_claim(id) for id in source.claim_ids]
        blocks: list[Block] = []
        start = 0
        for match in _BLOCK.finditer(source.body):
            blocks.append(self._resolve_text(source.body[start : match.start()]))
            diagram = match["diagram"]
            blocks += [_make_diagram(diagram)] if diagram else self._resolve_block(match[0])
            start = match.end()
        blocks.append(self._resolve_text(source.body[start:]))
        quoted_ids = {id for kind, id, _ in REFERENCE.findall(source.body) if kind == "figure"}
        if any(self._get_claim(id).illustration for id in quoted_ids):
            blocks.insert(0, "*An illustration: this effect was built in.*")
        blocks = [block for block in blocks if block]
        title = self._resolve_text(source.title)
        return ResolvedSlide(title, blocks, self._resolve_text(source.notes), claims)

    def _get_claim(self, id: str) -> ClaimResult:
        claim = next((claim for claim in self.run.claims if claim.id == id), None)
        if not claim and self.run.whole:
            raise InputError(f"there is no claim {id}")
        if not claim or not (claim.figures or _is_complete(claim)):
            raise MissingResultError
        return claim

    def _resolve_text(self, markdown: str) -> str:
        return REFERENCE.sub(self._resolve_inline, markdown).strip()

    def _resolve_inline(self, reference: re.Match[str]) -> str:
        kind, id, argument = reference.groups()
        claim = self._get_claim(id)
        if kind == "figure":
            text = _quote_figure(claim, argument.strip())
        elif kind == "sentence":
            text = _get_test_result(claim, argument.strip()).statement
        elif kind == "scope":
            return escape_markdown(claim.scope)
        elif kind == "paper" and (paper := claim.citation):
            caveat = "" if paper.checked else "; not checked against its text"
            return escape_markdown(f"{paper.finding} ({paper.source}{caveat})")
        elif kind in ("plot", "transcript"):
            raise InputError(f"{reference[0]} must be on a line of its own, in the slide's body")
        else:
            raise InputError(f"{id} has no {kind}; the kinds are figure, sentence, scope and paper")
        return escape_markdown(text) + (" (draft)" if is_draft(claim, self.run) else "")

    def _resolve_block(self, reference: str) -> list[Block]:
        ((kind, id, argument),) = REFERENCE.findall(reference)
        claim = self._get_claim(id)
        blocks: Sequence[Block]
        if kind == "plot":
            blocks = list_charts(claim, self.run, self.labels)
        elif claim.needs_download and claim.from_ledger:
            return ["*The transcript needs a download; `--evidence all` adds it.*"]
        else:
            blocks = [block for result in claim.tests.values() for block in result.transcripts]
        numbers = argument.split() or ["1"]
        for number in numbers:
            if not (number.isdecimal() and 1 <= int(number) <= len(blocks)):
                if not all(map(_is_complete, claim.tests.values())):
                    raise MissingResultError
                raise InputError(f"{id} has no {kind} {number}; it has {len(blocks)}")
        return [blocks[int(number) - 1] for number in numbers]


def _is_complete(result: BaseResult) -> bool:
    """Whether the test ran to its end, in this run or in the one that the ledger records."""
    return result.status is Status.HOLDS or result.from_ledger


def _get_test_result(claim: ClaimResult, test_name: str) -> BaseResult:
    result = claim.tests.get(test_name or CLAIM_TEST)
    if result is None:
        raise InputError(f"{claim.id} has no {test_name}")
    if not result.is_available:
        raise MissingResultError
    return result


def _quote_figure(claim: ClaimResult, name: str) -> str:
    test_name, _, figure_name = name.rpartition(".")
    result = _get_test_result(claim, test_name)
    if figure_name in result.figures:
        return result.figures[figure_name].quoted
    if not _is_complete(result):
        raise MissingResultError
    raise InputError(f"{claim.id} has no figure {name!r}; it has {', '.join(result.figures)}")


def _make_diagram(source: str) -> Picture:
    canvas = draw_diagrams(source)  # eagerly, so that an error is reported with its location
    alt_text = "A diagram: " + "; ".join(filter(None, source.splitlines()))
    return Picture(f"diagram-{hash_values(source)[:8]}", "", alt_text, lambda: canvas)
