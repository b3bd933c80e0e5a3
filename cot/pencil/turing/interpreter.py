"""Runs a FASP program in exact rational arithmetic, as an independent oracle for the compiler.

>>> interpreter = Interpreter([fasp.compute_running_mean(fasp.embed_tokens(int))])
>>> [interpreter.process_token(token) for token in ["3", "1", "1"]]
[[3], [2], [Fraction(5, 3)]]
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from operator import mul

from cot.pencil.rule import Context, find_pencil_erasure
from cot.pencil.turing import fasp
from cot.vocabulary import END

Number = int | Fraction


def _simplify_number(number: Number) -> Number:
    """Convert an integral Fraction to an int, whose arithmetic is far faster."""
    return number.numerator if number.denominator == 1 else number


class Interpreter:
    def __init__(self, outputs: Sequence[fasp.Variable]) -> None:
        self.outputs = outputs
        self.program = fasp.sort_topologically(outputs)
        # For each position so far, each head's key and values.
        self.kv_cache: list[dict[fasp.Attention, tuple[list[Number], list[Number]]]] = []
        self.activations: dict[fasp.Primitive, list[Number]] = {}  # at the last position

    def process_token(self, token: str) -> list[Number]:
        """Append `token` to the sequence, and return the program's outputs at its position."""
        self.kv_cache.append({})
        for primitive in self.program:
            match primitive:
                case fasp.Gate():
                    gate = self._evaluate_variable(primitive.gate)
                    value = self._evaluate_variable(primitive.value) * gate if gate > 0 else 0
                    self.activations[primitive] = [_simplify_number(value)]
                case fasp.Attention():
                    self.activations[primitive] = self._evaluate_attention(primitive)
                case fasp.Embedding():
                    self.activations[primitive] = [primitive.lookup(token)]
                case fasp.Position():
                    self.activations[primitive] = [len(self.kv_cache)]
        return self._evaluate_vector(self.outputs)

    def _evaluate_variable(self, variable: fasp.Variable) -> Number:
        total: Number = variable.constant
        for (primitive, index), weight in variable.terms.items():
            total += weight * self.activations[primitive][index]
        return total

    def _evaluate_vector(self, vector: Sequence[fasp.Variable]) -> list[Number]:
        return [self._evaluate_variable(variable) for variable in vector]

    def _evaluate_attention(self, head: fasp.Attention) -> list[Number]:
        query, key, values = map(self._evaluate_vector, (head.query, head.key, head.values))
        self.kv_cache[-1][head] = (key, values)
        all_keys, all_values = zip(*(entry[head] for entry in self.kv_cache), strict=True)
        scores = [sum(map(mul, query, key, strict=True)) for key in all_keys]  # dot products
        max_score = max(scores)
        rows = [row for row, score in zip(all_values, scores, strict=True) if score == max_score]
        means = [Fraction(sum(column), len(rows)) for column in zip(*rows, strict=True)]
        return list(map(_simplify_number, means))


def generate_tokens(
    program: Mapping[str, fasp.Variable], prompt: Sequence[str], max_tokens: int
) -> Iterator[str]:
    """Decode greedily under PENCIL's rule. `program` maps each token to its logit."""
    vocabulary = list(program)
    interpreter = Interpreter(list(program.values()))
    context = Context(prompt, find_pencil_erasure)
    uncached_tokens = prompt
    for _ in range(max_tokens):
        for token in uncached_tokens:
            logits = interpreter.process_token(token)
        next_token = vocabulary[logits.index(max(logits))]
        if next_token == END:
            return
        yield next_token
        cached_length, uncached_tokens = context.append(next_token)
        del interpreter.kv_cache[cached_length:]
