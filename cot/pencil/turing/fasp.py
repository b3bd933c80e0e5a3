"""FASP (Full-Access Sequence Processing): a language whose programs are transformers.

A variable has a number at each position of a sequence, which depends only on the tokens up to that
position. This program computes the nesting depth of parentheses:

>>> from cot.pencil.turing.interpreter import Interpreter
>>> is_opening = embed_tokens(lambda token: token == "(")
>>> is_closing = embed_tokens(lambda token: token == ")")
>>> interpreter = Interpreter([compute_running_sum(is_opening - is_closing)])
>>> [interpreter.process_token(token) for token in "(()())"]
[[1], [2], [1], [2], [1], [0]]

The four primitives are `embed_tokens`, `POSITION`, `apply_gate` (an MLP unit) and `apply_attention`
(a head). Linear maps are written with + - and *. A vector is a list of variables.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

Output = tuple["Primitive", int]  # a primitive and an output index; only a head has several


@dataclass(frozen=True, eq=False)
class Variable:
    """A weighted sum of the primitives' outputs, plus a constant."""

    terms: Mapping[Output, int]
    constant: int = 0

    def __add__(self, other: Value) -> Variable:
        other = to_variable(other)
        terms = dict(self.terms)
        for output, weight in other.terms.items():
            terms[output] = terms.get(output, 0) + weight
        nonzero_terms = {output: weight for output, weight in terms.items() if weight}
        return Variable(nonzero_terms, self.constant + other.constant)

    def __mul__(self, factor: int) -> Variable:
        terms = {output: factor * weight for output, weight in self.terms.items()}
        return Variable(terms, factor * self.constant)

    def __neg__(self) -> Variable:
        return self * -1

    def __sub__(self, other: Value) -> Variable:
        return self + -other

    def __rsub__(self, other: int) -> Variable:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


Value = Variable | int
Vector = Sequence[Value]


def to_variable(value: Value) -> Variable:
    return value if isinstance(value, Variable) else Variable({}, value)


@dataclass(frozen=True, eq=False)
class Embedding:
    """A number for each token. Any such table is a linear map of the token's one-hot vector."""

    lookup: Callable[[str], int]


class Position:
    """The 1-based position in the sequence."""


@dataclass(frozen=True, eq=False)
class Gate:
    """A gated linear unit (ReGLU): value * max(0, gate)."""

    value: Variable
    gate: Variable


@dataclass(frozen=True, eq=False)
class Attention:
    """Causal hard attention: the mean of the values at the positions with the maximum score.

    Two scores must be equal or at least 1 apart, so that a sharp softmax gives the same result.
    """

    query: Sequence[Variable]
    key: Sequence[Variable]
    values: Sequence[Variable]


Primitive = Embedding | Position | Gate | Attention


def get_outputs(primitive: Primitive) -> list[Variable]:
    output_count = len(primitive.values) if isinstance(primitive, Attention) else 1
    return [Variable({(primitive, index): 1}) for index in range(output_count)]


def get_inputs(primitive: Primitive) -> list[Variable]:
    if isinstance(primitive, Attention):
        return [*primitive.query, *primitive.key, *primitive.values]
    if isinstance(primitive, Gate):
        return [primitive.value, primitive.gate]
    return []


def get_dependencies(variables: Iterable[Variable]) -> list[Primitive]:
    return [primitive for variable in variables for primitive, _ in variable.terms]


def sort_topologically(outputs: Iterable[Variable]) -> list[Primitive]:
    """Return the primitives that `outputs` depend on, each after its own dependencies."""
    order: dict[Primitive, None] = {}  # an ordered set

    def visit_dependencies(variables: Iterable[Variable]) -> None:
        for primitive in get_dependencies(variables):
            if primitive not in order:
                visit_dependencies(get_inputs(primitive))
                order[primitive] = None

    visit_dependencies(outputs)
    return list(order)


POSITION = get_outputs(Position())[0]


def embed_tokens(lookup: Callable[[str], int]) -> Variable:
    return get_outputs(Embedding(lookup))[0]


def apply_gate(value: Value, gate: Value) -> Variable:
    """Return value * max(0, gate). On two booleans, this is logical AND."""
    return get_outputs(Gate(to_variable(value), to_variable(gate)))[0]


def apply_attention(query: Vector, key: Vector, values: Vector) -> list[Variable]:
    vectors = [list(map(to_variable, vector)) for vector in (query, key, values)]
    return get_outputs(Attention(*vectors))


# The derived operations. They take integers, with 1 for true and 0 for false.


def compute_product(a: Value, b: Value) -> Variable:
    return apply_gate(a, b) - apply_gate(a, -b)


def is_less(a: Value, b: Value) -> Variable:
    return apply_gate(1, b - a) - apply_gate(1, b - a - 1)


def is_equal(a: Value, b: Value) -> Variable:
    return 1 - is_less(a, b) - is_less(b, a)


def select_value(condition: Variable, if_true: Value, if_false: Value) -> Variable:
    return apply_gate(if_true - if_false, condition) + if_false


def compute_running_mean(x: Value) -> Variable:
    return apply_attention(query=[0], key=[0], values=[x])[0]  # every position ties


def compute_running_sum(x: Value) -> Variable:
    return apply_gate(compute_running_mean(x), POSITION)


def compute_running_max(x: Value) -> Variable:
    return apply_attention(query=[1], key=[x], values=[x])[0]


def compute_running_min(x: Value) -> Variable:
    return -compute_running_max(-x)


def find_rightmost_match(target: Value, key: Value, mask: Value, values: Vector) -> list[Variable]:
    """Return `values` at the last position where `mask` is 1 and `key == target`, or else zeros.

    With n tokens so far, position i scores n * (mask - (key - target)²) + i. So a mismatch costs at
    least n, and the last match wins. The term n * target² is constant, and is omitted.
    """
    found_key, found_mask, *found_values = apply_attention(
        query=[apply_gate(target, POSITION), POSITION, 1],
        key=[2 * key, mask - compute_product(key, key), POSITION],
        values=[key, mask, *values],
    )
    is_match = found_mask + is_equal(found_key, target) - 1  # positive only if both are true
    return [apply_gate(value, is_match) for value in found_values]
