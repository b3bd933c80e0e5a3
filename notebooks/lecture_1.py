# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lecture 1: Joining facts
#
# You will train a transformer from scratch, measure what a scratchpad adds to its accuracy,
# prefill its scratchpad, take a vote over its samples, and plot its attention.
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
from collections import Counter

import cot
from cot.core import Prompt
from cot.documents import plots
from cot.methods.prompting import direct, prefill, scratchpad
from cot.methods.self_consistency import self_consistency
from cot.stats import rate

# %% [markdown]
# ## Train
#
# The task is synthetic, so the model can know only what is in its training data. Each person has
# four cities, and each city has four animals. A two-hop question joins two facts. The intermediate
# city is the *bridge*. The training data has every fact, and some of the two-hop questions in two
# forms: answered directly after `=`, and with a scratchpad after `<think>`.

# %%
trained_model = cot.train("two-hop")
task = trained_model.task
examples = task.examples()
for prompt, completion in [examples[0], *examples[-2:]]:
    print(prompt, completion)

# %% [markdown]
# ## Ask
#
# These questions are held out of training, in both forms. Before you run the cell, predict both
# accuracies. Each is printed with its count and its 95% interval.

# %%
unseen = task.unseen()
question = unseen[0]
print(question.text, "- the truth is", question.answer)
for method in (direct, scratchpad):
    (result,) = trained_model.ask(method, question)
    accuracy = rate(trained_model.right(method, unseen))
    print(f"{method.__name__:11}{result.traces[0].reply:36}{accuracy}")

# %% [markdown]
# ## Plant a thought
#
# We *prefill* the scratchpad: we write its first token ourselves, and choose a wrong city. Does the
# model's answer follow the question, or the scratchpad?

# %%
second_relation = question.text.split()[2]
for city in ("Oslo", "Lima", "Cairo"):
    (result,) = trained_model.ask(prefill, question, [city])
    print(f"{result.traces[0].reply:36} {city} implies {task.follow(city, second_relation)}")

# %% [markdown]
# ## Vote
#
# At a high temperature, sampled direct answers vary. A vote finds the most probable of them,
# whether or not that is correct, and it needs no majority.

# %%
for vote_question in unseen[:8]:
    direct_prompt = Prompt(vote_question.text, " =")
    (vote,) = self_consistency(trained_model, [direct_prompt], task.form, n=301, temperature=2)
    answer_counts = Counter(task.form.answer(trace) for trace in vote.traces)
    print(f"truth: {vote_question.answer:9} the most votes: {answer_counts.most_common(3)}")

# %% [markdown]
# ## Look at attention
#
# Each row shows one token's attention weights. The last row is the `=`, which predicts the answer.
# Which token does it attend to most?

# %%
text = f"{question.text} <think> {task.bridge(question)} {second_relation} ="
activations = trained_model.model.network.activations(trained_model.encode(text))
plots.attention(text.split(), activations.attention)

# %% [markdown]
# ## Change this and predict
#
# Choose one change. Write down both accuracies that you expect, and only then run the cell.
#
# - `shown=0.1` trains on a tenth of the two-hop questions. Does the scratchpad still work?
# - `steps=1500` trains for longer. Do direct answers catch up?
# - `layers=1` uses one layer. Which of the two methods loses more accuracy?

# %%
variant = cot.train("two-hop", shown=0.1)
for method in (direct, scratchpad):
    print(f"{method.__name__:11}{rate(variant.right(method, variant.task.unseen()))}")
