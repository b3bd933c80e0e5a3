"""The claims' run time against that of release 0.1.0, which ran about half as many by default."""

import pytest
from clock import format_seconds

from cot.places import ROOT

pytestmark = pytest.mark.peer


@pytest.mark.parametrize("options", [[], ["-m", "card", "--retrain"]], ids=["all", "core"])
def test_claims_take_at_most_70_percent_of_release_time(
    benchmark, measure_command, add_row, release_directory, options
):
    def time_claims(directory):
        return measure_command("pytest", "claims/", *options, cwd=directory).seconds

    def time_both_versions():
        rounds = [(time_claims(ROOT), time_claims(release_directory)) for _ in range(3)]
        return map(min, zip(*rounds, strict=True))

    current_seconds, release_seconds = benchmark.pedantic(time_both_versions)
    ratio = current_seconds / release_seconds
    command = " ".join(["pytest claims/", *options])
    cells = format_seconds(current_seconds), format_seconds(release_seconds), f"{ratio:.2f}"
    add_row("release", f"`{command}`", *cells)
    assert ratio <= 0.7
