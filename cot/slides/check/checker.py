"""Measure the claims that decks name, and print a verdict for each number and each deck."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cot.errors import InputError, make_unknown_name_error
from cot.harness.labels import read_labels
from cot.harness.provenance import describe_provenance, list_draft_reasons
from cot.harness.results import ClaimResult, Drift, Status
from cot.harness.runs import load_results, read_course_ledger
from cot.places import find_course
from cot.slides.check.deck import Deck, read_deck
from cot.slides.check.matching import Matcher, suggest_claim
from cot.slides.check.mentions import find_slide_mentions
from cot.storage.tables import escape_control_characters

_MAX_QUIET_CLAIMS = 8  # more may take minutes, so their progress is shown


class DeckChecker:
    def __init__(
        self, claims_directory: Path | None, saved_run: Path | None, options: Sequence[str]
    ) -> None:
        self.claims_directory = claims_directory
        self.saved_run = saved_run
        self.options = options  # for pytest
        self.course = find_course(claims_directory)
        self.ledger = read_course_ledger(claims_directory, saved_run)
        self.claims: dict[str, ClaimResult] = {}

    def check_decks(self, paths: Sequence[Path]) -> bool:
        """Return whether every deck passed."""
        decks = {path: read_deck(path) for path in paths}
        slides = [slide for deck in decks.values() for slide in deck.slides]
        locations = {id: slide.location for slide in slides for id in slide.claim_ids}
        self._measure_claims(set(locations))
        for id, location in locations.items():
            if error := self._find_claim_error(id):
                _print_line(f"{location}: FAILED: {error}")
            elif provenance := describe_provenance(self.claims[id]):
                _print_line(f"{location}: {id}: {provenance}")
        verdicts = [self._check_deck(path, deck) for path, deck in decks.items()]
        return all(verdicts)

    def _measure_claims(self, ids: set[str]) -> None:
        if self.saved_run:  # it may have claims that the course no longer defines
            self._load_claims(ids, "all")
            return
        # pytest rejects an unknown id, so keep those that the ledger or a test file has.
        code = "\n".join(path.read_text() for path in self.course.claims.rglob("test_*.py"))
        ids = {id for id in ids if id in self.ledger or f'"{id}"' in code or f"'{id}'" in code}
        # A sample that agrees with the ledger confirms its full figures. Measure the rest in full.
        sampled_ids = {id for id in ids if id in self.ledger and self.ledger[id].sample}
        self._load_claims(sampled_ids, "quick")
        for id, claim in self.claims.items():
            has_all_tests = all(result.is_available for result in claim.tests.values())
            if claim.status.is_failure or (has_all_tests and claim.verdict is Status.HOLDS):
                ids.remove(id)
        self._load_claims(ids, "all")

    def _load_claims(self, ids: set[str], evidence: str) -> None:
        if not ids:
            return
        options = self.options if self.saved_run else [f"--evidence={evidence}", *self.options]
        quiet = len(ids) <= _MAX_QUIET_CLAIMS
        run = load_results(self.claims_directory, self.saved_run, options, sorted(ids), quiet)
        if run.edited:
            hint = "regenerate it with cot check --claims-json"
            raise InputError(f"{self.saved_run} was edited (checksum mismatch); {hint}")
        if reasons := list_draft_reasons(run):
            _print_line(f"These are not the lecture's own numbers: {'; '.join(reasons)}.")
        self.claims |= {claim.id: claim for claim in run.claims if claim.id in ids}

    def _find_claim_error(self, id: str) -> str | None:
        """Return the reason why this claim cannot confirm a slide, if there is one."""
        claim = self.claims.get(id)
        if claim is None:
            return str(make_unknown_name_error(id, list(self.ledger), "claim"))
        if claim.verdict is not Status.HOLDS:
            reason = claim.reason or "a control did not run"
            return f"the claim {id} is marked {claim.verdict}: {reason}"
        if self.saved_run and claim.drift is not Drift.UNCHANGED:
            changes = "; ".join(claim.changes) or "the ledger does not have it"
            cause = f"differs from today's ledger ({changes}); regenerate the run"
            return f"the claim {id} in {self.saved_run} {cause}"
        return None

    def _check_deck(self, path: Path, deck: Deck) -> bool:
        for location, name in deck.missing_includes:
            _print_line(f"{location}: unchecked: the included file {name} was not found")
        counts = self._check_numbers(deck)
        ids = {id for slide in deck.slides for id in slide.claim_ids}
        confirmed_count = sum(not self._find_claim_error(id) for id in ids)
        summary = (
            f"Numbers: {counts['ok']} right, {counts['mismatch']} wrong, "
            f"{counts['unchecked']} unchecked. Claims: {confirmed_count} of {len(ids)} hold."
        )
        if counts["mismatch"] or confirmed_count < len(ids):
            _print_line(f"{path}: failed. {summary}")
            return False
        if not counts["ok"]:
            hint = "A slide needs a percentage or points, and `claim: ID` in a comment or a note."
            _print_line(f"{path}: nothing was checked. {summary} {hint}")
            return False
        is_partial = counts["unchecked"] or deck.missing_includes
        _print_line(f"{path}: {'partly checked' if is_partial else 'passed'}. {summary}")
        return True

    def _check_numbers(self, deck: Deck) -> Counter[str]:
        labels = read_labels(self.course.lecture)
        counts: Counter[str] = Counter()
        for slide in deck.slides:
            mentions = find_slide_mentions(slide)
            claims = [self.claims[id] for id in slide.claim_ids if id in self.claims]
            matcher = Matcher([claim for claim in claims if claim.figures], labels)
            if mentions and not matcher.claims:
                counts["unchecked"] += len(mentions)
                texts = ", ".join(mention.text for _, mention in mentions)
                _print_line(f"{mentions[0][0]}: unchecked: {texts}")
                if not slide.claim_ids and (id := suggest_claim(slide, self.ledger)):
                    _print_line(f"    It names no claim. The best match is: claim: {id}")
                continue
            for location, mention in mentions:
                if source := matcher.find_source(mention):
                    counts["ok"] += 1
                    _print_line(f"{location}: ok: {mention.text} fits {source}")
                else:
                    counts["mismatch"] += 1
                    nearest = matcher.describe_nearest_figure(mention)
                    _print_line(f"{location}: MISMATCH: {mention.text}; {nearest}")
        return counts


def _print_line(line: str) -> None:
    print(escape_control_characters(line))  # it may quote untrusted text from the deck
