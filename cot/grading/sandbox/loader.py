"""Loads a student's notebook, script or helper module inside the worker.

Each top-level statement runs separately, so a failing import, a magic or a slow demo is skipped
and reported without losing the functions around it. This source is prepended to `worker.py`, so
the two files share one namespace, and neither may import the package.
"""

import __future__

import ast
import builtins
import contextlib
import importlib
import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

MAX_SKIPPED_COUNT = 20  # the number of skipped statements that are reported
_MIN_STATEMENT_SECONDS = 1  # the time limit once the shared budget is spent
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
# Annotations are not evaluated, so they may name a library that is not installed.
_COMPILE_FLAGS = __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# Colab's script export comments out every cell that starts with a magic.
_COMMENTED_CELL = re.compile(
    r"(?m)^# Commented out IPython magic.*\n# %%(?:time|capture).*\n(?:#.*\n?)*"
)
_AUTOMAGIC = re.compile(r"(?m)^(?=(?:pip3?|conda|cd|ls|mkdir) +[\w./])")  # IPython needs no "!"


class CpuTimeout(BaseException):
    """Derives from `BaseException`, so that a student's `except Exception` does not catch it."""


@contextlib.contextmanager
def limit_cpu_time(seconds: float) -> Iterator[None]:
    """Raise `CpuTimeout` after `seconds` of CPU time, and every 0.1 s more if it is caught."""
    if not hasattr(signal, "setitimer"):  # Windows
        yield
        return

    def raise_timeout(*_: object) -> None:
        raise CpuTimeout

    signal.signal(signal.SIGPROF, raise_timeout)
    outer_timer = signal.setitimer(signal.ITIMER_PROF, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, *outer_timer)


def _parse_statements(source: str, file_name: str) -> Iterator[ast.stmt]:
    try:
        module = ast.parse(source, file_name)
    except SyntaxError:  # IPython takes half a second to import, so plain Python avoids it
        from IPython.core.inputtransformer2 import TransformerManager

        cell = _AUTOMAGIC.sub("!", source)
        module = ast.parse(TransformerManager().transform_cell(cell), file_name)
    for statement in module.body:
        if isinstance(statement, ast.Import):  # `import missing, math` must still import math
            for alias in statement.names:
                yield ast.copy_location(ast.Import([alias], statement.is_lazy), statement)
        else:
            yield statement


def _uncomment_cell(cell: re.Match[str]) -> str:
    notice, magic, *lines = cell[0].split("\n")
    return "\n".join([notice, magic, *(line[2:] for line in lines)])


def _execute_statement(statement: ast.stmt, file_name: str, namespace: dict[str, Any]) -> None:
    code = compile(ast.Module([statement], []), file_name, "exec", _COMPILE_FLAGS)
    if coroutine := eval(code, namespace):  # the statement has a top-level `await`
        import asyncio

        asyncio.run(coroutine)


class Loader:
    """Also serves as the result of `get_ipython()`, whose methods transformed magics call."""

    def __init__(
        self, cpu_seconds: float, excluded: Collection[str], send_message: Callable[..., None]
    ) -> None:
        """Each statement's location is sent before it runs, in case it terminates the process."""
        self.skipped: list[str] = []
        self.timed_out: list[str] = []
        self._statement_seconds = cpu_seconds
        self._budget_seconds = 2 * cpu_seconds  # shared by all statements but definitions
        self._excluded = excluded  # the locations that timed out or were fatal in a previous worker
        self._send_message = send_message
        self._written_modules: list[Path] = []  # created by %%writefile
        self._location = ""
        self._namespace: dict[str, Any] = {}

    def load_module(self, module: ModuleType, cells: list[str] | None) -> None:
        vars(builtins).update(get_ipython=lambda: self, display=lambda *_, **__: None)
        self._install_import_hook()
        sleep = time.sleep
        time.sleep = lambda _: None  # the CPU time limit would not interrupt a sleep
        if cells is None:
            self._run_file(str(module.__file__), vars(module))
        else:
            self._run_notebook(cells, vars(module))
        time.sleep = sleep
        self._send_message = lambda **_: None  # a function may import a helper during a check

    def _run_notebook(self, cells: list[str], namespace: dict[str, Any]) -> None:
        namespace["__name__"] = "__main__"
        for number, cell in enumerate(cells, start=1):
            with self._skip_on_error(f"cell {number}"):
                self._run_source(cell, f"cell {number}", namespace)
        for path in self._written_modules:  # the functions may be defined only in these
            with self._skip_on_error(path.name):
                for name, value in vars(importlib.import_module(path.stem)).items():
                    namespace.setdefault(name, value)

    def _install_import_hook(self) -> None:
        """Load the modules in the student's directory statement by statement too."""
        run_file = self._run_file

        class HelperLoader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                run_file(os.path.relpath(self.path), vars(module))

        student_directory = Path.cwd()
        libraries = [Path(entry).resolve() for entry in sys.path]  # may also be under /tmp

        def make_finder(directory: str) -> FileFinder:
            path = Path(directory).resolve()
            is_library = any(map(path.is_relative_to, libraries))
            if is_library or not path.is_relative_to(student_directory):
                raise ImportError
            return FileFinder(directory, (HelperLoader, [".py"]))

        sys.path_hooks.insert(0, make_finder)
        sys.path.insert(0, str(student_directory))

    def _run_file(self, path: str, namespace: dict[str, Any]) -> None:
        try:
            source = decode_source(Path(path).read_bytes())
        except UnicodeError, SyntaxError:
            raise ValueError(f"Python cannot decode {path}; save it as UTF-8") from None
        self._run_source(_COMMENTED_CELL.sub(_uncomment_cell, source), path, namespace)

    def _run_source(self, source: str, file_name: str, namespace: dict[str, Any]) -> None:
        for statement in _parse_statements(source, file_name):
            self._namespace = namespace
            self._location = f"{file_name}, line {statement.lineno}"
            if self._location in self._excluded:
                self._record_skip(self._location, "timed out, or terminated the process")
                continue
            self._send_message(location=self._location)
            with self._skip_on_error(self._location), self._limit_statement_time(statement):
                _execute_statement(statement, file_name, namespace)

    @contextlib.contextmanager
    def _limit_statement_time(self, statement: ast.stmt) -> Iterator[None]:
        if isinstance(statement, _DEFINITIONS):
            yield
            return
        seconds = min(self._statement_seconds, self._budget_seconds)
        start_time = time.process_time()
        try:
            with limit_cpu_time(max(_MIN_STATEMENT_SECONDS, seconds)):
                yield
        finally:
            self._budget_seconds -= time.process_time() - start_time

    @contextlib.contextmanager
    def _skip_on_error(self, location: str) -> Iterator[None]:
        try:
            yield
        except CpuTimeout:
            self.timed_out.append(location)
            self._record_skip(location, "timed out")
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            self._record_skip(location, f"raised {type(error).__name__}: {str(error)[:60]}")

    def _record_skip(self, location: str, reason: str) -> None:
        if len(self.skipped) < MAX_SKIPPED_COUNT:
            self.skipped.append(f"{location} {reason}")

    # IPython's interface. Only the magics that can define a name are executed.

    def run_line_magic(self, name: str, line: str) -> Any:
        if name == "run":
            self._run_file(shlex.split(line)[-1].removesuffix(".py") + ".py", self._namespace)
        elif name == "time":
            with contextlib.suppress(SyntaxError):  # an expression, as in: result = %time f()
                return eval(line, self._namespace)
            exec(line, self._namespace)
        else:
            self._record_skip(self._location, f"is the magic %{name}")
        return None

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name in ("time", "capture", "prun"):
            file_name = f"{self._location.partition(',')[0]} below %%{name}"
            self._run_source(body, file_name, self._namespace)
        elif name in ("writefile", "file"):
            self._write_file(shlex.split(line), body)
        else:
            self._record_skip(self._location, f"is the magic %%{name}")

    def system(self, command: str) -> list[str]:
        self._record_skip(self._location, "is a shell command")
        return []

    getoutput = system

    def _write_file(self, arguments: list[str], text: str) -> None:
        path = Path(arguments[-1].removeprefix("/content/"))  # Colab's working directory
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"outside the working directory: {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a" if "-a" in arguments or "--append" in arguments else "w") as file:
            file.write(text)
        importlib.invalidate_caches()
        if path.name == "solution.py":  # the notebook generates the solution
            self._run_source(text, path.name, self._namespace)
        elif str(path) == f"{path.stem}.py":
            self._written_modules.append(path)
