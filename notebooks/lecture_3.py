# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lecture 3: Spending more thought
#
# One model can give much better answers if we spend more compute on each. You will reward it for
# correct answers, force longer chains, take a vote, search a tree, and erase finished thoughts.
#
# The first cell installs the package `cot` if it is missing, as it is on a hosted service.

# %%
import importlib.util
import subprocess
import sys
from pathlib import Path

SOURCE = ""  # a URL to install from; `cot notebooks --source` sets it

if importlib.util.find_spec("cot") is None:
    checkouts = [path for path in (Path(), Path("..")) if (path / "cot/core.py").exists()]
    sources = [*Path().glob("cot-*.whl"), *checkouts, SOURCE]
    if not sources[0]:  # never `pip install cot`: that name on PyPI is another project
        raise SystemExit(
            "Upload the file cot-...whl that came with this notebook, and run it again."
        )
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", sources[0]], check=True)
    importlib.invalidate_caches()

# %%
# %matplotlib inline
from statistics import fmean

import cot
from cot.documents import plots
from cot.methods.budget_forcing import budget_forcing
from cot.methods.drawing import draw_tree
from cot.methods.play24 import Hand, Play24
from cot.methods.prompting import plain
from cot.methods.self_consistency import self_consistency
from cot.methods.tree import tree_of_thoughts
from cot.pencil.rule import longest_context, reduce
from cot.pencil.task import run_of
from cot.stats import rate

# %% [markdown]
# ## Train
#
# The task is the five cups again. The lecture's model `cups-skipping` was trained on chains that
# omit some or all of their notes. Now we continue with reinforcement learning (RL), whose only
# reward is for a correct final answer.

# %%
base_model = cot.load("cups-skipping")
rl_model = cot.train("cups-rewarded", steps=120)

# %% [markdown]
# ## Ask
#
# Nothing rewarded the model for writing more. Predict what happened to the length of its replies.

# %%
questions = base_model.task.test(count=150)
print(questions[0].text, "- the truth is", questions[0].answer)
for name, model in {"before": base_model, "after": rl_model}.items():
    results = model.ask(plain, questions)
    mean_token_count = fmean(result.tokens for result in results)
    print(f"{name}:{results[0].traces[0].reply}")
    print(f"    {mean_token_count:.1f} tokens, right: {rate(model.right(plain, questions))}")

# %% [markdown]
# ## Plant a thought
#
# Budget forcing makes the base model write a chain too. We prefill the number of a swap, and it
# writes where the ball is then. Compare the last two lines, which use the same number of tokens.

# %%
for swaps in ([], [5], [2, 4, 6, 8], [1, 2, 3, 4]):
    prefixes = [f" @{swap}" for swap in swaps]
    outcomes = base_model.right(budget_forcing, questions, prefixes, thought_tokens=1)
    print(f"notes after swaps {swaps!s:14}{rate(outcomes)}")

# %% [markdown]
# ## Vote
#
# Self-consistency samples many replies, and takes the most frequent answer. The few replies with
# enough notes agree with each other, and the rest are spread over the cups.

# %%
for n in (1, 5, 40):
    outcomes = base_model.right(self_consistency, questions, n, temperature=1.0)
    print(f"a vote of {n:2}: {rate(outcomes)}")

# %% [markdown]
# ## Look at attention
#
# Each row shows one token's attention weights in the RL model. Find the rows that predict a cup.

# %%
(result,) = rl_model.ask(plain, questions[0])
text = f"{questions[0].text} ?{result.traces[0].reply}"
activations = rl_model.model.network.activations(rl_model.encode(text))
plots.attention(text.split(), activations.attention)

# %% [markdown]
# ## Search, and erase
#
# In the Game of 24, another model proposes steps and scores the remaining numbers. A star marks
# the path to the solution, and an x a step that the search did not expand.

# %%
search_model = cot.load("game-of-24-new-states")
(tree,) = tree_of_thoughts(search_model, Play24(), [Hand.deal("1 3 5 9")])
print(draw_tree(tree, Hand.describe))

# %% [markdown]
# PENCIL keeps the context short in a long search. Once a subproblem is solved, its thoughts are
# erased and only its result stays. Here is the run of a procedure that decides a Boolean formula.

# %%
(formula,) = cot.load("qbf").task.sample(6, count=1)
tokens = [*formula.prompt(), *run_of(formula)]
print(f"{len(tokens)} tokens in all, and at most {longest_context(tokens)} at a time. At the end:")
print(*reduce(tokens))

# %% [markdown]
# ## Change this and predict
#
# Choose one change. Write down the accuracy that you expect, and only then run the cell.
#
# - `shuffled=True` shuffles each question's rewards among its replies.
# - `samples=2` compares only two replies to each question.
# - `steps=20` stops early.

# %%
variant = cot.train("cups-rewarded", steps=60, shuffled=True)
print(rate(variant.right(plain, questions)))
