"""Match the numbers on a slide with the figures of its claims, and of their papers."""

import re
from collections import Counter
from collections.abc import Iterator

from cot.harness.labels import Labels
from cot.harness.ledger import Ledger
from cot.harness.results import ClaimResult
from cot.slides.check.deck import Slide
from cot.slides.check.mentions import NumberMention, Unit, find_mentions, find_slide_mentions
from cot.stats import Figure


class Matcher:
    def __init__(self, claims: list[ClaimResult], labels: Labels) -> None:
        self.claims = claims
        self.figures = [  # those in percent or in points, each with a description
            (figure, f"{claim.id} {name} ({labels.describe_figure(claim.id, name)})")
            for claim in claims
            for name, figure in claim.all_figures.items()
            if figure.scale == 100
        ]

    def find_source(self, mention: NumberMention) -> str | None:
        """Describe the closest value that `mention` matches, or return None."""
        matches = [
            (abs(abs(value) - abs(mention.value)), source)
            for value, unit, source in self._iterate_candidates(mention)
            if mention.matches_value(value, unit)
        ]
        if matches:
            return min(matches, key=lambda match: match[0])[1]
        return self._find_setting(mention)

    def describe_nearest_figure(self, mention: NumberMention) -> str:
        def rank_figure(pair: tuple[Figure, str]) -> tuple[bool, float]:
            figure, _ = pair
            distance = abs(abs(100 * figure.value) - abs(mention.value))
            # Within one point, the user may have meant this figure and mistyped the unit.
            return _get_unit(figure) != mention.unit and distance > 1, distance

        if not self.figures:
            return "its claims measure no percentage and no points"
        figure, source = min(self.figures, key=rank_figure)
        if _get_unit(figure) != mention.unit:
            source += "; a gain is in points, and a rate in percent"
        return f"the nearest measured figure is {figure.quoted}, {source}"

    def _iterate_candidates(self, mention: NumberMention) -> Iterator[tuple[float, Unit, str]]:
        """Yield the value, unit and description of each number that `mention` could quote."""
        other_endpoint = mention.other_endpoint if mention.relation == "=" else None
        for figure, source in self.figures:
            if mention.relation == "±":
                yield 50 * (figure.high - figure.low), mention.unit, f"the margin of {source}"
                continue
            unit = _get_unit(figure)
            yield 100 * figure.value, unit, f"{figure.quoted}, {source}"
            for bound, other_bound in ((figure.low, figure.high), (figure.high, figure.low)):
                if other_endpoint and abs(100 * other_bound - other_endpoint) <= 0.5:
                    yield 100 * bound, unit, f"the interval of {figure.quoted}, {source}"
        for claim in self.claims:
            if paper := claim.citation:
                for cited in find_mentions(paper.finding):
                    yield cited.value, cited.unit, f"{cited.text}, in {paper.source}"

    def _find_setting(self, mention: NumberMention) -> str | None:
        """Search the claims' scopes and statements for the number with the same next 3 words."""
        expected = (mention.value, mention.unit, mention.relation, mention.next_words)
        for claim in self.claims:
            for text in [claim.scope, *(result.statement for result in claim.tests.values())]:
                for stated in find_mentions(text):
                    actual = (stated.value, stated.unit, stated.relation, stated.next_words)
                    if actual == expected and len(stated.next_words) == 3:
                        return f"the statement or scope of {claim.id}"
        return None


def suggest_claim(slide: Slide, ledger: Ledger) -> str | None:
    """Return the claim that shares the most numbers and words with `slide`, weighted by rarity."""
    stems = {id: _extract_stems(f"{id} {entry.statement}") for id, entry in ledger.items()}
    claim_counts = Counter(stem for claim_stems in stems.values() for stem in claim_stems)
    slide_stems = _extract_stems(" ".join(line.text for line in slide.lines))
    scores = {id: sum(1 / claim_counts[stem] for stem in slide_stems & stems[id]) for id in ledger}
    figures = [(id, accepted.figure) for id in ledger for accepted in ledger[id].figures.values()]
    for _, mention in find_slide_mentions(slide):
        matching_ids = {
            id
            for id, figure in figures
            if figure.scale == 100 and mention.matches_value(100 * figure.value, _get_unit(figure))
        }
        for id in matching_ids:
            scores[id] += 2 / len(matching_ids) ** 0.5
    best_id = max(scores, key=lambda id: scores[id], default=None)
    return best_id if best_id and scores[best_id] > 0 else None


def _get_unit(figure: Figure) -> Unit:
    return "points" if figure.kind == "gain" else "%"


def _extract_stems(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"[a-z]{4,}", text.lower())}
