"""From a recipe to a trained model. Start with step.py, then recipe.py and trainer.py."""
