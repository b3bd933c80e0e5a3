"""Time a call, and format durations for the tables in docs/figures.md."""

import time


def time_best_round(function, *arguments, rounds=1):
    """Call `function` `rounds` times. Return the minimum duration, and the last result."""
    durations = []
    for _ in range(rounds):
        start_time = time.perf_counter()
        result = function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def format_seconds(*durations):
    return " / ".join(format_duration(seconds) for seconds in durations) + " s"


def format_duration(seconds):
    if seconds < 1:
        return f"{seconds:.2g}"
    if seconds < 100:
        return f"{seconds:.1f}"
    return f"{seconds:.0f}"
