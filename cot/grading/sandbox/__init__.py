"""Runs student code in an isolated worker process, and exchanges JSON messages with it."""
