"""The pytest plugin that runs a course's claims and compares their figures with a ledger."""

from cot.harness.claim import Paper, claim, control, limit

__all__ = ["Paper", "claim", "control", "limit"]
