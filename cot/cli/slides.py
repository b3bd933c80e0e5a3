from itertools import takewhile

from cot.cli.options import ClaimsDirectory, Out, Positive, PytestArgument, SavedRun
from cot.places import find_course
from cot.storage.outputs import OutputDirectory
lazy from cot.cli.report import report_run_status
lazy from cot.harness.runs import load_results
lazy from cot.slides.build.deck import DECK_FILES, build_slides
lazy from cot.slides.build.source_parser import read_lecture


def run_slides(
    *arguments: PytestArgument,
    output_directory: Out,
    lecture: Positive | None = None,
    saved_run: SavedRun = None,
    claims_directory: ClaimsDirectory = None,
) -> int:
    """Run the claims, and write the lecture's slides with their figures.

    It writes slides.md, and with Pandoc also slides.pptx and slides.tex (Beamer).
    Leading arguments select chapters, by number or by name in claims/lecture.
    Other options go to pytest. A long claim runs on a sample, and its slides
    quote the ledger.

    For example:
      cot slides --out deck                    all three lectures
      cot slides --out deck --lecture 1        the first of them
      cot slides --out deck 1 2                two chapters
      cot slides --out deck --evidence all     measure every claim in full

    Args:
        output_directory: The directory to write the slides to.
        lecture: Select the chapters of the lecture with this number.
    """
    chapters = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    source = read_lecture(find_course(claims_directory).lecture)
    claim_ids = []
    if chapters or lecture:
        source = source.select_chapters(chapters, lecture)
        claim_ids = source.list_claim_ids()
    outputs = OutputDirectory(output_directory)
    outputs.check_conflicts(DECK_FILES)

    run = load_results(claims_directory, saved_run, arguments[len(chapters) :], claim_ids)
    resolved = build_slides(source, run, outputs)
    for name in DECK_FILES:
        if (output_directory / name).exists():
            print(f"Wrote {output_directory / name}")
    if not (output_directory / "slides.tex").exists():
        print(
            "For slides.pptx and slides.tex, install Pandoc (https://pandoc.org/installing.html) "
            "and run this again. Quarto can also render slides.md as it is."
        )
    if resolved.skipped_count:
        print(
            f"{resolved.skipped_count} slides are left out: neither this run nor the ledger has "
            "current results. To measure them, use --evidence all and select no claims."
        )
    return report_run_status(run, resolved.errors)
