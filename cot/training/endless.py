"""A recipe that trains on an infinite stream of new examples, so that no model can overfit.

>>> from cot.tasks.cups import Cups
>>> recipe = Endless("mine", Cups(style="direct"))
>>> next(recipe.iterate_batches(recipe.create_untrained_model())).tokens.shape
torch.Size([73, 14])
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

from cot.core import Example
from cot.models.engine import TransformerEngine
from cot.tasks.base import StreamingTask
from cot.training.packing import Corpus
from cot.training.recipe import Recipe
from cot.training.step import Batch

_BLOCK_STEPS = 8  # the examples of this many steps are generated and packed together


@dataclass(frozen=True)
class Endless(Recipe):
    task: StreamingTask

    def iterate_batches(self, model: TransformerEngine, first_step: int = 0) -> Iterator[Batch]:
        for block in count(first_step // _BLOCK_STEPS):
            corpus = Corpus(self._generate_examples(block), model.tokenizer, self.config.window)
            batches = corpus.iterate_batches(self.batch_tokens, seed=block)
            completed_steps = max(0, first_step - block * _BLOCK_STEPS)
            yield from islice(batches, completed_steps, _BLOCK_STEPS)

    def _generate_examples(self, block: int) -> list[Example]:
        examples = []
        token_count = 0
        stream = self.task.stream_examples(block)
        while token_count < _BLOCK_STEPS * self.batch_tokens:
            example = next(stream)
            examples.append(example)
            token_count += len(example.prompt.split()) + len(example.completion.split())
        return examples
