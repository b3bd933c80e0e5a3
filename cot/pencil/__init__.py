"""PENCIL (Yang et al. 2025, arXiv 2503.14337): a model erases the thoughts of finished subproblems.

Start with `rule.py`. `erasing.py` applies the rule in generation, and `layout.py` in training.

>>> reduce("question [CALL] thoughts [SEP] answer [RETURN]".split())
['question', 'answer']
"""

from cot.pencil.rule import reduce

__all__ = ["reduce"]
