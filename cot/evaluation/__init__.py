"""Run methods on a dataset and score them. `cot eval` and `cot score` call these functions."""

lazy from cot.evaluation.evaluate import evaluate_model
lazy from cot.evaluation.rescore import score_predictions

__all__ = ["evaluate_model", "score_predictions"]
