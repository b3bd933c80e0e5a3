"""Compiles a FASP program into the weights of a transformer.

Each output of a primitive gets one dimension of the residual stream. A variable is then a linear
map of the stream: one row of a weight matrix. Shapes are written as in `cot/transformer.py`.

>>> from cot.transformer import make_causal_mask, make_masked_attention
>>> network = CompiledTransformer([fasp.compute_running_sum(fasp.embed_tokens(int))], "0123")
>>> [type(layer).__name__ for layer in network.layers]  # take the mean; multiply by the position
['_AttentionLayer', '_GatedLayer']
>>> tokens = torch.tensor([[3, 1, 2]])
>>> positions = torch.tensor([[0, 1, 2]])
>>> attend = make_masked_attention(make_causal_mask(tokens))
>>> network(tokens, positions, attend, logit_indices=positions[0]).flatten()
tensor([3., 4., 6.], dtype=torch.float64)
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from cot.pencil.erasing import ErasingEngine
from cot.pencil.turing import fasp
from cot.pencil.turing.fasp import Attention, Embedding, Gate, Position, Primitive, Variable
from cot.positions import Attend
from cot.vocabulary import Vocabulary

_SHARPNESS = 100.0  # scales the scores: one that is 1 below the maximum gets the weight e^-100
# The longest context for which float64 is exact enough. With n tokens, `find_rightmost_match` has
# scores up to n^3, from running sums with a relative rounding error of up to n / 2^53. The absolute
# error must stay well below 1, and 4096^4 / 2^53 is 1/32.
MAX_CONTEXT_LENGTH = 4096


class _ResidualStream:
    """Allocates a dimension to each output of a primitive. Dimension 0 holds the constant 1."""

    def __init__(self, program: Sequence[Primitive]) -> None:
        self.dimensions: dict[fasp.Output, int] = {}
        for primitive in program:
            for index in range(len(fasp.get_outputs(primitive))):
                self.dimensions[primitive, index] = len(self.dimensions) + 1
        self.width = len(self.dimensions) + 1

    def build_read_matrix(self, variables: Sequence[Variable], min_rows: int = 0) -> Tensor:
        """Return the matrix that computes `variables` from the stream, zero-padded to min_rows."""
        matrix = [[0] * self.width for _ in range(max(min_rows, len(variables)))]
        for row, variable in zip(matrix, variables, strict=False):
            row[0] = variable.constant
            for output, weight in variable.terms.items():
                row[self.dimensions[output]] = weight
        return torch.tensor(matrix, dtype=torch.float64)

    def build_write_matrix(self, primitives: Sequence[Primitive], min_rows: int = 1) -> Tensor:
        """Return the matrix that maps the outputs of `primitives` to their dimensions."""
        # A one-hot row selects a dimension, for reading and for writing alike.
        outputs = map(fasp.get_outputs, primitives)
        return torch.cat([self.build_read_matrix(variables, min_rows) for variables in outputs])


class _AttentionLayer(nn.Module):
    def __init__(self, heads: Sequence[Attention], stream: _ResidualStream) -> None:
        super().__init__()
        head_width = max(max(len(head.query), len(head.values)) for head in heads)
        scale = _SHARPNESS * head_width**0.5  # the root cancels attention's own 1 / sqrt(D)
        q = torch.stack([stream.build_read_matrix(head.query, head_width) for head in heads])
        k = torch.stack([stream.build_read_matrix(head.key, head_width) for head in heads])
        v = torch.stack([stream.build_read_matrix(head.values, head_width) for head in heads])
        self.qkv = nn.Parameter(torch.stack([scale * q, k, v]))  # [3, H, D, C]
        self.out = nn.Parameter(stream.build_write_matrix(heads, head_width))  # [H * D, C]

    def forward(self, x: Tensor, layer: int, attend: Attend) -> Tensor:
        qkv = x @ self.qkv.flatten(0, 2).T
        qkv = qkv.unflatten(-1, self.qkv.shape[:3])  # [B, T, 3, H, D]
        q, k, v = qkv.permute(2, 0, 3, 1, 4)  # each [B, H, T, D]
        y = attend(layer, q, k, v)
        return y.transpose(1, 2).flatten(2) @ self.out


class _GatedLayer(nn.Module):
    def __init__(self, units: Sequence[Gate], stream: _ResidualStream) -> None:
        super().__init__()
        self.value = nn.Parameter(stream.build_read_matrix([unit.value for unit in units]))
        self.gate = nn.Parameter(stream.build_read_matrix([unit.gate for unit in units]))
        self.out = nn.Parameter(stream.build_write_matrix(units))  # all three are [units, C]

    def forward(self, x: Tensor, layer: int, attend: Attend) -> Tensor:
        hidden = (x @ self.value.T) * (x @ self.gate.T).relu()
        return hidden @ self.out


class CompiledTransformer(nn.Module):
    window = MAX_CONTEXT_LENGTH

    def __init__(self, outputs: Sequence[Variable], vocabulary: Sequence[str]) -> None:
        super().__init__()
        program = fasp.sort_topologically(outputs)
        stream = _ResidualStream(program)
        embedding = torch.zeros(len(vocabulary), stream.width, dtype=torch.float64)
        embedding[:, 0] = 1
        position = torch.zeros(stream.width, dtype=torch.float64)
        for primitive in program:
            if isinstance(primitive, Embedding):
                column = [int(primitive.lookup(token)) for token in vocabulary]
                embedding[:, stream.dimensions[primitive, 0]] = torch.tensor(column)
            elif isinstance(primitive, Position):
                position[stream.dimensions[primitive, 0]] = 1
        self.embedding = nn.Parameter(embedding)  # [V, C]
        self.position = nn.Parameter(position)  # [C], scaled by the position, so it fits any length
        self.head = nn.Parameter(stream.build_read_matrix(outputs))  # [outputs, C]
        self.layers = nn.ModuleList(_build_layers(program, stream))
        self.requires_grad_(False)

    def forward(
        self, tokens: Tensor, positions: Tensor, attend: Attend, logit_indices: Tensor
    ) -> Tensor:
        x = self.embedding[tokens] + (positions + 1)[..., None] * self.position
        for index, layer in enumerate(self.layers):
            x = x + layer(x, index, attend)
        return x.flatten(0, 1)[logit_indices] @ self.head.T


def _build_layers(program: Sequence[Primitive], stream: _ResidualStream) -> list[nn.Module]:
    """Schedule each primitive in the first layer of its type after its inputs.

    The embeddings have depth 0. Odd depths are attention layers, and even depths are gated layers.
    """
    depths: dict[Primitive, int] = {}
    for primitive in program:
        if isinstance(primitive, Attention | Gate):
            dependencies = fasp.get_dependencies(fasp.get_inputs(primitive))
            depth = 1 + max((depths.get(source, 0) for source in dependencies), default=0)
            is_attention_depth = depth % 2 == 1
            if is_attention_depth != isinstance(primitive, Attention):
                depth += 1
            depths[primitive] = depth

    layers: list[nn.Module] = []
    for depth in sorted(set(depths.values())):
        members = [primitive for primitive in depths if depths[primitive] == depth]
        heads = [member for member in members if isinstance(member, Attention)]
        units = [member for member in members if isinstance(member, Gate)]
        layers.append(_AttentionLayer(heads, stream) if heads else _GatedLayer(units, stream))
    return layers


def compile_model(program: Mapping[str, Variable]) -> ErasingEngine[CompiledTransformer]:
    """`program` maps each token to its logit, and its first token must be <end>."""
    vocabulary = Vocabulary(list(program)[1:])  # Vocabulary adds <end> itself
    network = CompiledTransformer(list(program.values()), vocabulary.words)
    return ErasingEngine(network, vocabulary)
