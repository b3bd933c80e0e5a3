"""Detects a pasted reference solution. A match is reported, and never changes a score.

Token sequences are compared without comments, and with `_` for every variable and string, so
renaming variables does not hide a copy.
"""

import ast
import builtins
import inspect
import keyword
import re
from functools import cache
from textwrap import dedent

from cot.grading.exercise import Function

_TOKEN = re.compile(r"#[^\n]*|\"[^\"\n]*\"|'[^'\n]*'|\.?\w+|\S")  # an attribute keeps its dot
_RESERVED_NAMES = {*keyword.kwlist, *dir(builtins)}
_MIN_TOKEN_COUNT = 20  # a shorter body could match by coincidence


def normalize_source(source: str) -> str:
    tokens = []
    for token in _TOKEN.findall(source):
        if token[0] == "#":
            continue
        is_string = token[0] in "'\""
        is_variable = token.isidentifier() and token not in _RESERVED_NAMES
        tokens.append("_" if is_string or is_variable else token)
    return " ".join(tokens)


@cache
def normalize_body(function: Function) -> str:
    """Return the normalized body of `function`, or "" if it has fewer than two statements."""
    source = dedent(inspect.getsource(function))
    (definition,) = ast.parse(source).body
    if not isinstance(definition, ast.FunctionDef):
        return ""
    body = definition.body[1:] if ast.get_docstring(definition) else definition.body
    if len(body) < 2:
        return ""
    lines = source.splitlines()[body[0].lineno - 1 :]
    return normalize_source("\n".join(lines))


def is_copied(function: Function, normalized_source: str) -> bool:
    """Return whether the body of `function` occurs in a student's `normalized_source`."""
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        return False
    body = normalize_body(function)
    return len(body.split()) >= _MIN_TOKEN_COUNT and body in normalized_source
