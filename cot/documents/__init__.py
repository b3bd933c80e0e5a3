"""Plots, diagrams and HTML pages, for the slides, the grader and the evaluator."""
