from collections.abc import Sequence

from cot.cli.options import ClaimsDirectory, Out, PytestArgument, SavedRun
from cot.places import find_course
from cot.storage.outputs import OutputDirectory
lazy from cot.harness.provenance import list_draft_reasons, list_omissions
lazy from cot.harness.results import Run
lazy from cot.harness.runs import load_results
lazy from cot.slides.build.report import REPORT_FILES, build_report
lazy from cot.slides.build.source_parser import LectureSource, read_lecture


def run_report(
    *pytest_arguments: PytestArgument,
    output_directory: Out,
    saved_run: SavedRun = None,
    claims_directory: ClaimsDirectory = None,
) -> int:
    """Run the claims, and write a web page, plots and LaTeX macros. Other options go to pytest.

    For example:
      cot report --out report

    Args:
        output_directory: The directory to write the report to.
    """
    source = read_lecture(find_course(claims_directory).lecture)  # fails before the slow run
    outputs = OutputDirectory(output_directory)
    outputs.check_conflicts(REPORT_FILES)

    run = load_results(claims_directory, saved_run, pytest_arguments)
    if run.predates_lecture_text:
        source = LectureSource()
    elif saved_run and {claim.id for claim in run.claims}.isdisjoint(source.list_claim_ids()):
        source = LectureSource(labels=source.labels)  # the chapters are another course's
    lecture = build_report(source, run, outputs)
    print(f"Wrote {output_directory / 'index.html'}")
    if list_omissions(run):
        print("It omits some claims or checks, and lists them at the top.")
    return report_run_status(run, lecture.errors)


def report_run_status(run: Run, errors: Sequence[str]) -> int:
    """Print the run's provenance and the slides' `errors`, and return the exit status."""
    agreed = [claim.id for claim in run.claims if claim.from_ledger and not claim.deferred]
    unchecked = [claim.id for claim in run.claims if claim.from_ledger and claim.deferred]
    if agreed:
        print(f"These have the ledger's full figures, as their samples agree: {', '.join(agreed)}.")
    if unchecked:
        print(f"These have the ledger's figures, and were not run: {', '.join(unchecked)}.")
    if reasons := list_draft_reasons(run):
        print(f"The output is marked as a draft: {'; '.join(reasons)}.")
    for error in errors:
        print(f"A slide is left out. {error}")
    return 1 if run.failure_count or errors else 0
