"""The time and memory budgets that CI enforces."""

import pytest
from checked import VERIFIED_KEYS_PATH, format_checked_list
from clock import format_seconds
from memory import MAX_MEGABYTES

from cot.places import CLAIMS
from cot.voting import vote_accuracy

pytestmark = pytest.mark.budget


@pytest.mark.parametrize(
    ("options", "max_seconds"),
    [(["-m", "card", "--retrain"], 25), ([], 25)],
    ids=["core-claims-from-scratch", "all-claims"],
)
def test_claims_run_within_budget(benchmark, measure_command, add_row, options, max_seconds):
    def measure_with_retries():
        measurements = [measure_command("pytest", CLAIMS, *options)]
        while min(measurements).seconds > max_seconds and len(measurements) < 3:
            measurements.append(measure_command("pytest", CLAIMS, *options))
        return min(measurements)

    seconds, megabytes = benchmark.pedantic(measure_with_retries)
    command = " ".join(["pytest claims/", *options])
    add_row("budget", f"`{command}`", format_seconds(seconds), f"{megabytes:.0f} MB")
    assert seconds <= max_seconds and megabytes < MAX_MEGABYTES


def test_verified_checkpoint_list_is_up_to_date():
    """Otherwise the first run of a new installation verifies every checkpoint."""
    assert VERIFIED_KEYS_PATH.read_text() == format_checked_list(), (
        f"{VERIFIED_KEYS_PATH} is out of date; run: make checked"
    )


def test_vote_accuracy_for_201_votes_takes_under_one_second(benchmark):
    benchmark.pedantic(vote_accuracy, ([0.19, *[0.09] * 9], 201), rounds=3)
    assert benchmark.stats["min"] < 1


def test_help_takes_under_300_ms(benchmark, measure_command, add_row):
    seconds, megabytes = benchmark.pedantic(
        lambda: min(measure_command("cot", "--help") for _ in range(3))
    )
    add_row("budget", "`cot --help`", format_seconds(seconds), f"{megabytes:.0f} MB")
    assert seconds < 0.3
