"""Mutation testing: apply one mutation to the library at a time, and check that a test fails.

`make mutants` runs mutmut, as configured in pyproject.toml, on a copy in build/. It takes about an
hour on two cores, and resumes where it stopped. After adding tests, rerun the survivors with
`python tests/mutate.py --survivors`. Any other arguments go to `mutmut run`.

Equivalent mutants, which cannot change behavior, are listed with the reason in
equivalent_mutants.txt. The tests must kill 95% of the others.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from mutmut.mutation.diff_apply import get_diff_for_mutant

ROOT = Path(__file__).resolve().parent.parent
COPY_DIRECTORY = ROOT / "build" / "mutation"
MUTMUT = [sys.executable, "-m", "mutmut"]
KILLED_STATUSES = ("killed", "timeout", "segfault")
# Two kinds of equivalent mutant: zip without its length check, and None in place of False.
EQUIVALENT_PATTERN = re.compile(r"zip\(.*, (strict=(None|False))?\)|(bias|elementwise_affine)=None")


class DecoratorRewriter(ast.NodeTransformer):
    """mutmut skips a decorated function. So write `@cache` above f as `f = cache(f)` below it."""

    def visit_FunctionDef(self, node):
        decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
        if decorators in ([], ["staticmethod"], ["abstractmethod"]):
            return node
        node.decorator_list = []
        calls = [f"{node.name} = {decorator}({node.name})" for decorator in reversed(decorators)]
        return [node, *map(ast.parse, calls)]


def copy_project():
    for directory in ("claims", "checkpoints", "tests"):
        shutil.copytree(ROOT / directory, COPY_DIRECTORY / directory, dirs_exist_ok=True)
    for name in ("pyproject.toml", "conftest.py"):
        shutil.copy(ROOT / name, COPY_DIRECTORY)
    for path in ROOT.glob("cot/**/*.py"):
        source = ast.unparse(DecoratorRewriter().visit(ast.parse(path.read_bytes())))
        destination = COPY_DIRECTORY / path.relative_to(ROOT)
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text(source)
        shutil.copystat(path, destination)  # mutmut keeps its results for a file that is no newer


def read_statuses():
    listing = subprocess.check_output([*MUTMUT, "results", "--all", "true"], text=True)
    return dict(line.strip().split(": ") for line in listing.splitlines())


def describe_mutant(name):
    """Return the mutant's function and its changed line. Unlike its number, these are stable."""
    module, _, mangled = name.rpartition(".")
    path = Path(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    function = mangled.partition("__mutmut")[0][2:].replace("ǁ", ".")
    diff = get_diff_for_mutant(name, path=path).splitlines()[2:]
    changed_line = " ".join(line[1:].strip() for line in diff if line.startswith("+"))
    return f"{module}.{function}: {changed_line}"


def main(arguments):
    if arguments == ["--survivors"]:
        arguments = [
            name for name, status in read_statuses().items() if status not in KILLED_STATUSES
        ]
    subprocess.run([*MUTMUT, "run", *arguments], check=True)

    equivalent = (ROOT / "tests" / "equivalent_mutants.txt").read_text().splitlines()
    statuses = read_statuses()
    not_killed = [
        describe_mutant(name) for name, status in statuses.items() if status not in KILLED_STATUSES
    ]
    survivors = [
        mutant
        for mutant in not_killed
        if mutant not in equivalent and not EQUIVALENT_PATTERN.search(mutant)
    ]
    killed_count = len(statuses) - len(not_killed)
    kill_rate = killed_count / (killed_count + len(survivors))
    print(*survivors, sep="\n")
    print(f"{len(statuses)} mutants, of which {len(not_killed) - len(survivors)} are equivalent.")
    print(f"Of the others, {killed_count} are killed ({kill_rate:.1%}); {len(survivors)} survive.")
    return kill_rate < 0.95


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # mutmut runs a mutant on each core
    os.environ["COT_CACHE"] = str(COPY_DIRECTORY / "cache")
    copy_project()
    with chdir(COPY_DIRECTORY):
        sys.exit(main(sys.argv[1:]))
