"""`make faults`: plant realistic bugs, one at a time in a temporary copy, and see which claim catches each.

A fault in FAULTS must fail a claim's own assertion: drift, a stale checkpoint or a crash is no catch. A fault
in DRIFT_FAULTS leaves its claim true, so it must move a figure. One in STALE_FAULTS changes only training, so
it must make a checkpoint stale. Each uses the default evidence, except for a claim that needs a downloaded model.
"""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from cot.storage import downloads

ROOT = Path(__file__).parent.parent

LOAD = "model = _create_store(pytestconfig).load(_resolve_recipe(recipe, pytestconfig))"
WEIGHTS = "model.network.load_state_dict(checkpoint.tensors)"


def swap_models(first, second):
    """Return the arguments of a fault that gives claims each of two models in place of the other."""
    swapped = {first: second, second: first}
    return "harness/plugin.py", LOAD, LOAD.replace("(recipe,", f"({swapped}.get(recipe, recipe),")


def replace_weights(name, other):
    """Return the arguments of a fault that loads another checkpoint into one recipe's model."""
    other_weights = f"load_checkpoint(self.course.checkpoints / '{other}.safetensors').tensors"
    return (
        "training/store.py",
        WEIGHTS,
        WEIGHTS.replace("(", f"({other_weights} if recipe.name == '{name}' else "),
    )


# The fault, its file in cot/, the original code, its replacement, and any options that its chapter needs.
FAULTS = [
    ("test combinations leak into training", "tasks/two_hop.py", "in self.combinations.shown + ", "in self.combinations.shown + self.combinations.unseen[::4] + "),
    ("leader questions leak into training", "tasks/two_hop.py", "+ self.leader_combinations.shown:", "+ self.leader_combinations.shown + self.leader_combinations.unseen[::2]:"),
    ("no causal mask", "training/step.py", "(j <= i) & ", "(j >= 0 * i) & "),
    ("the loss mask is off by one", "training/step.py", "[NO_LOSS] * (len(prompt) - 1) + list(completion)", "[NO_LOSS] * len(prompt) + list(completion[1:])"),
    ("the optimizer does gradient ascent", "training/optimizer.py", ".sub_(update,", ".add_(update,"),
    ("training stops after a tenth of its steps", "training/trainer.py", "range(first_step, self.recipe.steps)", "range(first_step, self.recipe.steps // 10)", "-m", "card"),
    ("90% intervals", "stats.py", "inv_cdf(0.975)", "inv_cdf(0.95)", "-k", "test_02_"),
    ("a prefill is ignored", "methods/prompting.py", 'f"{form.trigger} {thought}"', "form.trigger"),
    ("a direct answer may think", "methods/prompting.py", "prompts_for(questions, form, form.cue)", "prompts_for(questions, form, form.trigger)"),
    ("cache positions are wrong", "models/sequences.py", "self.slots = self.slots + 1", "self.slots = self.slots + 2"),
    ("dropping a row mixes up the cache", "models/kv_cache.py", "buffer.index_copy_(1, targets.to(buffer.device), copies)", "pass"),
    ("the temperature is ignored", "generate.py", "/ max(temperature, 1e-30)", "/ 1.0"),
    ("every sample gets the same draw", "generate.py", "1 - draws[:, None]", "1 - draws[:1, None]"),
    ("a majority in place of the plurality", "voting.py", "return max(votes, key=votes.__getitem__, default=None)", "return next((a for a in votes if 2 * votes[a] > votes.total()), None)"),
    ("the exact vote requires a majority", "voting.py", "c * len(p) >= n", "c * 2 > n"),
    ("few-shot examples are dropped", "methods/prompting.py", "Prompt(examples + form", "Prompt(form"),
    ("zero-shot's second call forgets the chain", "methods/prompting.py", "form.append_cue(chain.reply.rstrip())", "form.cue"),
    ("a changed task is ignored", "training/recipe.py", "replace(task, **_select_changes(task, changes))", "task", "--claim=core-claims-depend-on-training"),
    ("training shows a leader's scratchpad", "tasks/two_hop.py", "+ self.leader_combinations.shown:", "+ self.leader_combinations.unseen[::4]:", "--claim=why-leaders-fail"),
    ("lone facts leak into compositions", "tasks/never_composed.py", "split(self._select_combinations(0),", "split(self._select_combinations(0) + self._select_combinations(1)[::9],", "--claim=facts-never-composed"),
    ("hidden states are read before their block", "transformer.py", "hidden_states.append(output)", "hidden_states.append(inputs[0])", "--claim=bridge-inside"),
    ("only the last example is kept", "methods/prompting.py", "examples += f", "examples = f", "--claim=examples-teach"),
    ("disagreement counts agreement", "methods/active_prompt.py", "return distinct / len(answers)", "return 1 - distinct / len(answers)", "--claim=active-prompt-uncertainty"),
    ("an example loses its chain", "methods/prompting.py", " {solution}{form.separator}", " {solution[-3:]}{form.separator}", "--claim=auto-cot-on-a-tiny-model"),
    ("a note gives the ball's first cup", "tasks/cups.py", "@{number} {cup}", "@{number} {question[0]}", "--claim=serial-depth"),
    ("the first sample in place of the vote", "methods/self_consistency.py", "plurality([form.answer(trace) for trace in traces])", "form.answer(traces[0])", "--claim=self-consistency"),
    ("a forced thought is forgotten", "methods/budget_forcing.py", "prompts[i] = Prompt(trace.prompt.text, trace.reply)", "pass", "--claim=thinking-longer-helps"),
    ("the first vote wins", "voting.py", "return max(votes, key=votes.__getitem__, default=None)", "return next(iter(votes), None)", "--claim=recorded-votes"),
    ("the two zero-shot logs are swapped", "evaluation/published.py", "if trigger else", "if not trigger else", "--claim=recorded-zero-shot"),
    ("any logged answer counts as right", "evaluation/published.py", "answer == truth", "bool(answer)", "--claim=recorded-harder-gains-more"),
    ("embeddings lose their order", "methods/auto_cot.py", "numpy()[original_order]", "numpy()", "--evidence=all", "--claim=auto-cot-diversity"),
    ("the calculator drops the last step", "tasks/audit.py", "chain.operations, modulus)[-1]", "chain.operations, modulus)[-2:][0]", "-k", "test_05"),
    ("the audit judges by the answer alone", "tasks/audit.py", 'if is_chain_correct else "lucky"', "", "-k", "test_05"),
    ("the coin's checker starts tails up", "tasks/symbolic.py", "flips % 2 == 0", "flips % 2 == 1", "-k", "test_06"),
    ("CoT-decoding prefers low confidence", "methods/cot_decoding.py", "return max(scores,", "return min(scores,", "--claim=cot-decoding"),
    ("advantages have the wrong sign", "training/reinforce.py", "rewards - rewards.mean(axis=1, keepdims=True)", "rewards.mean(axis=1, keepdims=True) - rewards", "--claim=rl-internalises-thinking"),
    ("the beam keeps the worst states", "methods/tree.py", "key=lambda i: -values[i]", "key=lambda i: values[i]", "-k", "test_08"),
    ("the graph merges a half with itself", "methods/graph.py", "[part.answer for part in parts]", "[parts[0].answer for _ in parts]", "-k", "test_08"),
    ("the strict rule falls back on the last number", "answers/__init__.py", "parser = ANSWER_PARSERS[kind]", "parser, strict = ANSWER_PARSERS[kind], False", "-k", "test_09 and not small_model"),
    ("erasing leaves a token behind in the cache", "pencil/erasing.py", "len(context.tokens) - len(uncached)", "len(context.tokens) - len(uncached) + (self.vocabulary.words[token] == '[RETURN]')", "-k", "test_10"),
    ("a reduction keeps its [CALL]", "pencil/rule.py", "prefix_length=call_index,", "prefix_length=call_index + 1,", "-k", "test_10"),
    ("a summary does not walk the head back", "pencil/turing/machine.py", "range(self.rightmost, self.head, -1)", "range(0)", "-k", "test_11"),
    ("compiled attention is too soft", "pencil/turing/compiler.py", "SHARPNESS = 100.0", "SHARPNESS = 1.0", "-k", "test_11"),
    # Each claim's sample must catch a fault in the contrast that its sentence states.
    ("the variant with few combinations has the default weights", *replace_weights("two-hop-few-shown", "two-hop"), "--claim=core-claims-depend-on-training"),
    ("Active-Prompt ranks at random", "methods/active_prompt.py", "estimate_uncertainty(model, texts, form, measure, seed=seed), n)", "[__import__('random').Random(text).random() for text in texts], n)", "--claim=active-prompt-uncertainty"),
    ("Auto-CoT's examples are dropped", "methods/auto_cot.py", "for cluster in sorted(examples)]", "for cluster in []]", "--claim=auto-cot-on-a-tiny-model"),
    ("QBF has the plain chain's weights", *replace_weights("qbf", "qbf-plain"), "--claim=pencil-qbf"),
    ("SAT has the plain chain's weights", *replace_weights("sat", "sat-plain"), "--claim=pencil-sat"),
    ("the two models of SAT are swapped", *swap_models("sat", "sat-plain"), "--claim=pencil-sat"),
    ("the two models of the puzzle are swapped", *swap_models("einstein", "einstein-plain"), "--claim=pencil-einstein"),
    ("the two models of QBF are swapped", *swap_models("qbf", "qbf-plain"), "--claim=pencil-crossover"),
    ("the two learning curves are swapped", *swap_models("qbf-6", "qbf-6-plain"), "--claim=pencil-learns-faster"),
    ("the networks at n = 4 and 6 are untrained", "training/store.py", WEIGHTS, f"recipe.name[:5] in ('qbf-4', 'qbf-6') or {WEIGHTS}", "--claim=pencil-learns-faster"),
]  # fmt: skip
DRIFT_FAULTS = [
    ("the reader splits thousands", "answers/tokens.py", "(?: , | ", "(?: ", "--claim=recorded-verifier"),
    ("the reader ignores an equals sign", "answers/tokens.py", "[=≈]+ |", "[≈]+ |", "--claim=recorded-gsm8k"),
    ("a wrong bridge can be the right one", "tasks/two_hop.py", "names.remove(self.bridge(question))", "pass", "--claim=prefill-moves-answers"),
]  # fmt: skip
STALE_FAULTS = [
    ("the data stream repeats its first block", "training/endless.py", "self.task.stream_examples(block)", "self.task.stream_examples(0)", "--claim=dots-do-not-help"),
    ("PENCIL trains only on the smallest size", "pencil/training.py", "_CURRICULUM_FRACTION = 0.1", "_CURRICULUM_FRACTION = 1.0", "--claim=pencil-qbf"),
]  # fmt: skip
ALL_FAULTS = FAULTS + DRIFT_FAULTS + STALE_FAULTS


def has_caught_fault(claim, fault):
    if fault in DRIFT_FAULTS:
        return claim["drift"] == "moved"
    results = [claim, *claim["checks"]]
    if fault in STALE_FAULTS:
        return any(result["status"] == "stale" for result in results)
    return any(result["refuted"] for result in results)


def find_catching_claim(fault):
    """Return the first claim that catches the fault, or None."""
    _, file, original, replacement, *options = fault
    with TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for directory in ("cot", "claims", "checkpoints"):
            shutil.copytree(
                ROOT / directory, copy / directory, ignore=shutil.ignore_patterns("__pycache__")
            )
        source = (copy / "cot" / file).read_text(encoding="utf-8")
        (copy / "cot" / file).write_text(source.replace(original, replacement), encoding="utf-8")
        env = {
            **os.environ,
            "PYTHONPATH": scratch,
            "COT_CACHE": str(copy / "cache"),
            "COT_DATA": str(downloads.get_data_directory()),
            "OMP_NUM_THREADS": "1",
        }
        for stop_early in (["-x"], []):
            command = [
                sys.executable,
                "-m",
                "pytest",
                "claims",
                "--claims-json=run.json",
                "-n0",
                *(["--strict-drift"] if fault in DRIFT_FAULTS else []),
                *stop_early,
                *options,
            ]
            if subprocess.run(command, cwd=copy, env=env, capture_output=True).returncode == 0:
                break
            for claim in json.loads((copy / "run.json").read_text())["claims"]:
                if has_caught_fault(claim, fault):
                    return claim["id"]
    return None


def main(words):
    faults = [fault for fault in ALL_FAULTS if all(word in fault[0] for word in words)]
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for (name, *_), claim in zip(faults, pool.map(find_catching_claim, faults), strict=True):
            print(f"{name:58}{claim or 'NOT CAUGHT'}", flush=True)
            missed += claim is None
    print(f"{len(faults) - missed} of {len(faults)} faults caught")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
