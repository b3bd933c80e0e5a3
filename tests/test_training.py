"""The training step, packing, the optimizer and the training loop."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice

import pytest
import torch
from scripted import ScriptedModel

from cot.core import Decoding, Example
from cot.errors import InputError
from cot.models.hardware import use_threads
from cot.places import recipe_named
from cot.tasks.arithmetic import Arithmetic
from cot.training.data_parallel import train_sharded_step
from cot.training.optimizer import MOMENTUM, MuonWithAdamW
from cot.training.packing import Corpus, get_corpus
from cot.training.reinforce import Reinforcement
from cot.training.step import (
    NO_LOSS,
    compute_loss,
    compute_target_logits,
    make_inputs_and_targets,
    train_step,
)
from cot.training.trainer import Trainer
from cot.vocabulary import Vocabulary


def test_loss_ignores_prompt_tokens():
    assert make_inputs_and_targets([5, 6, 7], [8, 0]) == ([5, 6, 7, 8], [NO_LOSS, NO_LOSS, 8, 0])


@pytest.mark.parametrize("positions", ["learned", "rotary", "recency"])
def test_packed_examples_do_not_attend_to_each_other(toy, positions):
    trainer = Trainer(toy.with_changes(positions=positions))
    list(trainer.run())
    corpus = get_corpus(toy.task, toy.config.window)
    rows = list(islice(corpus.pack_rows(0), 20))
    assert max(map(len, rows)) > 1
    packed = corpus.make_batch(rows)
    unpacked = corpus.make_batch([[i] for row in rows for i in row])
    torch.testing.assert_close(
        compute_target_logits(trainer.network, packed)[0],
        compute_target_logits(trainer.network, unpacked)[0],
    )


@pytest.mark.parametrize(("row_count", "masked_row_count"), [(7, 0), (7, 3), (7, 5), (1, 0)])
def test_sharded_step_matches_plain_step_loss_and_gradients(toy, row_count, masked_row_count):
    trainer = Trainer(toy)
    list(trainer.run())
    trainer.optimizer.lr_scale = 0.0  # both steps start from the same weights
    batch = next(trainer.iterate_batches(0)).map_tensors(lambda tensor: tensor[:row_count])
    batch.targets[:masked_row_count] = NO_LOSS

    def compute_loss_and_gradients(step_function):
        loss = step_function(trainer.network, trainer.optimizer, batch, bfloat16=False)
        gradients = [weight.grad.clone() for weight in trainer.network.parameters()]
        return [torch.tensor(loss), *gradients]

    with ThreadPoolExecutor(1) as pool:
        sharded = compute_loss_and_gradients(partial(train_sharded_step, pool=pool))
    torch.testing.assert_close(sharded, compute_loss_and_gradients(train_step))


def test_weights_are_identical_on_one_and_two_cores(toy):
    def train_weights(core_count):
        with use_threads(core_count):
            trainer = Trainer(toy.with_changes(width=96, steps=8))
        assert (trainer.pool is None) == (core_count == 1)
        list(trainer.run())
        return trainer.network.state_dict()

    torch.testing.assert_close(train_weights(1), train_weights(2), rtol=0, atol=0)


def test_packing_uses_every_example_equally_often(toy):
    corpus = get_corpus(toy.task, toy.config.window)
    counts = Counter(i for row in islice(corpus.pack_rows(0), 6000) for i in row)
    assert len(counts) == len(corpus.lengths)
    assert max(counts.values()) - min(counts.values()) <= 2


def test_corpus_rejects_example_longer_than_window():
    with pytest.raises(InputError, match="5 tokens, but the window is 4"):
        Corpus([Example("a a", "a a")], Vocabulary(["a"]), window=4)


@pytest.mark.parametrize("examples", [[], [Example(" ", "a")]])
def test_corpus_rejects_no_examples_and_empty_prompt(examples):
    with pytest.raises(InputError, match=r"^a task needs at least one example"):
        Corpus(examples, Vocabulary(["a"]), window=4)


def test_batch_has_at_least_one_row():
    corpus = Corpus([Example("a a", "a")], Vocabulary(["a"]), window=4)
    assert next(corpus.iterate_batches(batch_tokens=1, seed=0)).tokens.tolist() == [[1, 1, 1]]


def test_optimizer_matches_torch_muon_and_adamw(toy):
    network = toy.create_untrained_model().network
    reference = toy.create_untrained_model().network
    adamw_weights = [w for name, w in reference.named_parameters() if "blocks" not in name]
    optimizers = [
        MuonWithAdamW(network, toy, torch.float32),
        torch.optim.Muon(reference.blocks.parameters(), toy.muon_lr, toy.weight_decay, MOMENTUM),
        torch.optim.AdamW(adamw_weights, toy.adamw_lr, (0.9, 0.95), weight_decay=toy.weight_decay),
    ]
    weight_pairs = list(zip(network.parameters(), reference.parameters(), strict=True))
    generator = torch.Generator().manual_seed(0)
    for _ in range(4):
        for weight, reference_weight in weight_pairs:
            weight.grad = torch.randn(weight.shape, generator=generator)
            reference_weight.grad = weight.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    # Torch's Muon computes in bfloat16.
    torch.testing.assert_close(network.state_dict(), reference.state_dict(), atol=2e-3, rtol=0)


def test_recipe_subclass_inherits_batches(toy):
    class ReinforcementSubclass(Reinforcement):
        pass

    def get_first_batch(recipe_type):
        recipe = recipe_type("", Arithmetic(count=50), replace(toy.config, window=32), start=toy)
        return next(recipe.iterate_batches(recipe.create_untrained_model()))

    batch = get_first_batch(ReinforcementSubclass)
    assert batch.weights.min() < 0 or not batch.weights.any()  # advantages, and not all ones
    assert torch.equal(batch.tokens, get_first_batch(Reinforcement).tokens)


def test_resumed_run_has_same_losses_as_uninterrupted_run(toy):
    uninterrupted = Trainer(toy)
    losses = uninterrupted.run()
    assert len(list(islice(losses, 10))) == 10
    resumed = Trainer(toy)
    for name, tensor in resumed.get_state().items():
        tensor.copy_(uninterrupted.get_state()[name])
    assert list(resumed.run(10)) == list(losses)


@pytest.mark.parametrize("width", [16, 96], ids=["plain", "sharded"])
def test_bfloat16_is_used_only_on_request(toy, width):
    trainer = Trainer(toy.with_changes(width=width), torch.bfloat16)
    dtypes = []
    for module in (trainer.network.blocks[0], trainer.network.lm_head):
        module.register_forward_hook(lambda module, inputs, output: dtypes.append(output.dtype))
    batch = next(trainer.iterate_batches(0))
    trainer.step(batch, 1.0)
    train_step(trainer.network, trainer.optimizer, batch)
    shard_count = 2 if width == 96 else 1
    assert dtypes == [torch.bfloat16] * 2 * shard_count + [torch.float32] * 2


@pytest.mark.parametrize(("slow", "expected_thread_count"), [(False, 1), (True, 2)])
def test_only_slow_recipe_uses_intra_op_threads(toy, slow, expected_thread_count):
    trainer = Trainer(toy.with_changes(slow=slow))
    trainer.step = lambda batch, lr_scale: torch.get_num_threads()
    with use_threads(2):
        assert next(trainer.run()) == expected_thread_count


def test_reinforcement_evaluates_one_sample_per_held_out_question():
    recipe = recipe_named("cups-rewarded")
    model = ScriptedModel(lambda _: " @1 2 = 3")
    questions = recipe.task.test()
    rewards = [int(question.answer == "3") for question in questions]
    assert recipe.evaluate_held_out(model) == {"right": rewards, "tokens": [4] * len(questions)}
    ((prompts, decoding),) = model.calls
    assert [prompt.text for prompt in prompts] == [f"{question.text} ?" for question in questions]
    assert decoding == Decoding(temperature=1.0, max_tokens=22)


def test_final_loss_of_complete_run_is_unchanged(toy):
    """A fingerprint covers only the first steps. If this changes on purpose, retrain everything."""
    trainer = Trainer(toy)
    assert len(list(trainer.run())) == toy.steps
    loss = compute_loss(trainer.network, next(toy.iterate_batches(trainer.model)))
    assert loss.item() == pytest.approx(4.897, abs=2e-3)
