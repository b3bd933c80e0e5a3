"""Ways to get an answer from any `cot.core.Model`.

Start with `prompting.py`. Read `calls.py` before the two searches, `tree.py` and `graph.py`.
`registry.py` names the methods for the commands, and sets each up for a dataset.
"""
