# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lecture 2: Why chains work, and when they fail
#
# You will train a transformer to track a ball under five cups, and compare it with deeper models
# that answer directly. Then you will prefill its chain, try a vote, and plot its attention.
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
import cot
from cot.documents import plots
from cot.methods.prompting import few_shot, plain, prefill, scratchpad
from cot.methods.self_consistency import self_consistency
from cot.stats import rate
from cot.tasks.prices import bare, total, worked

# %% [markdown]
# ## Train
#
# The question `3 1-3 2-5 1-4` puts the ball under cup 3, swaps cups 1 and 3, and so on. This model
# learns to write a chain of *notes*, which are intermediate states. The note `@2 1` says that after
# swap 2 the ball is under cup 1.

# %%
chain_model = cot.train("cups-chain")
for prompt, completion in chain_model.task.examples()[:3]:
    print(prompt, completion)

# %% [markdown]
# ## Ask
#
# The baselines were trained for longer, on direct answers only, so we load the lecture's weights.
# Predict how many swaps each can track. Chance accuracy is 20%.

# %%
models = {
    "direct, 1 layer": cot.load("cups-direct-1-layer"),
    "direct, 2 layers": cot.load("cups-direct"),
    "direct, 4 layers": cot.load("cups-direct-4-layers"),
    "chain, 2 layers": chain_model,
}
swap_counts = (2, 4, 6, 8, 10)
print(f"{'swaps':17}", *(f"{swap_count:7}" for swap_count in swap_counts))
for name, model in models.items():
    accuracies = [rate(model.right(plain, model.task.test(count))) for count in swap_counts]
    print(f"{name:17}", *(f"{accuracy.quoted:>7}" for accuracy in accuracies))

# %% [markdown]
# ## Plant a thought
#
# After the first swap the ball is under cup 1. We prefill each possible first note in turn. If the
# model uses its notes, its answer is where the remaining swaps take the ball from that cup.

# %%
question = "3 1-3 2-5 1-4 4-5"
for cup in "12345":
    (result,) = chain_model.ask(prefill, question, [f"@1 {cup}"])
    implied_answer = chain_model.task.truth(f"{cup} 2-5 1-4 4-5")
    print(f"{result.traces[0].reply:24} the prefilled note implies {implied_answer}")

# %% [markdown]
# Few-shot examples steer a model too. In the task `prices`, prices change from day to day, and the
# model adds three of them modulo 7. Which kind of example teaches it today's prices?

# %%
prices_model = cot.load("prices")
prices = {"fig": 3, "oat": 5, "yam": 2}
print("the truth is", total("yam fig oat", prices))
for make_example in (bare, worked):
    (result,) = prices_model.ask(few_shot, "yam fig oat", [make_example("fig oat yam", prices)])
    print(result.traces[0].prompt.text + result.traces[0].reply)

# %% [markdown]
# ## Vote
#
# This model does arithmetic, but some single steps were left out of its training. Can a vote over
# sampled chains correct what it never learned?

# %%
arithmetic_model = cot.load("partly-taught")
questions = arithmetic_model.task.test()
print("one greedy chain:", rate(arithmetic_model.right(scratchpad, questions)))
vote_outcomes = arithmetic_model.right(self_consistency, questions, n=15, temperature=1.0)
print("a vote of 15:    ", rate(vote_outcomes))

# %% [markdown]
# ## Look at attention
#
# Each row shows one token's attention weights. The token `@2` predicts the second note's cup. Which
# swap does it need, and which previous note?

# %%
(result,) = chain_model.ask(plain, question)
text = f"{question} ?{result.traces[0].reply}"
activations = chain_model.model.network.activations(chain_model.encode(text))
plots.attention(text.split(), activations.attention)

# %% [markdown]
# ## Change this and predict
#
# Choose one change. Write down the accuracies that you expect, and only then run the cell.
#
# - `style="dots"` writes dots instead of the notes. Is it the extra tokens that help?
# - `style="after"` writes the notes after the answer.
# - `layers=1` keeps the chain, and uses one layer.

# %%
variant = cot.train("cups-chain", style="dots")
for swap_count in (2, 10):
    print(swap_count, "swaps:", rate(variant.right(plain, variant.task.test(swap_count))))
