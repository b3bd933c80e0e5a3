"""The process that runs student code. It has no expected results, and returns only JSON.

The sandbox hides the package, so this file runs as one script with `loader.py`, and imports only
the standard library. It loads the solution once, and forks for each exercise to isolate them. It
exchanges JSON lines with `session.py`:

    request                     reply
    the job: code and limits    {ready}, {location} per statement, {load_error, skipped, timed_out}
    true, to start an exercise  {serving}
    {function, cases}           {outcomes, has_children}
    null, to end the exercise   {exit_status}, also sent if student code terminates the process

An argument may be a callback that runs in the grader, such as the model. To call it, the worker
sends {callback, arguments, keywords}, and receives {value} or {error}.
"""

import base64
import builtins
import contextlib
import json
import numbers
import os
import random
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import partial
from importlib.machinery import ModuleSpec
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:  # at run time, the source of loader.py precedes this file's
    from cot.grading.sandbox.loader import Loader

_MIN_FREE_BYTES = 200 << 20  # for student code, beyond what numpy and torch have reserved
_skipped_statements: list[str] = []


def capture_outcome(function: Callable[..., Any], arguments: Sequence[Any]) -> dict[str, Any]:
    """Call `function`, and return {value} or {raised, message}."""
    try:
        return {"value": _to_json(function(*arguments))}
    except (Exception, SystemExit) as error:
        return _serialize_error(error)


def _to_json(value: Any) -> Any:
    """Convert to JSON types, so that no object with a custom `__eq__` reaches a check."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real | Decimal):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, dict):
        return {str(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_to_json(item) for item in islice(value, 1_000_000)]  # a generator may be infinite
    class_name = type(value).__name__
    raise TypeError(f"the result has class {class_name}; expected numbers, strings or lists")


def _serialize_error(error: BaseException) -> dict[str, Any]:
    if type(error) is SystemExit:
        message = "the code called sys.exit"
    elif type(error) is MemoryError:
        message = "the code ran out of memory"
    else:
        message = str(error)[:300]

    # Libraries have absolute paths, and this script is "<string>". Other frames are the student's.
    student_locations = [
        f"{frame.f_code.co_filename}, line {line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(("/", "<"))
    ]
    if student_locations:
        message += f" ({student_locations[-1]})"
    if isinstance(error, NameError):
        message = _append_skipped(message)
    return {"raised": [base.__name__ for base in type(error).__mro__], "message": message}


def _append_skipped(message: str) -> str:
    """A skipped statement may explain an undefined name."""
    return "; ".join([message, *_skipped_statements[:3]])


def _make_failing_function(message: str) -> Callable[..., NoReturn]:
    def raise_error(*_: object, **__: object) -> NoReturn:
        raise RuntimeError(message)

    return raise_error


class _StubModule(ModuleType):
    """Replaces `cot` and its members. Only a call fails, so other exercises keep their points."""

    __path__ = __all__ = []  # type: ignore[var-annotated]  # noqa: RUF012
    __call__ = _make_failing_function("the code calls the package cot, which earns nothing")

    def __getattr__(self, name: str) -> _StubModule:
        if name.startswith("__"):
            raise AttributeError(name)
        return _StubModule(name)


class _StubImporter:
    """A meta path finder and loader that returns a `_StubModule` for `cot` and `claims`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.split(".")[0] in ("cot", "claims"):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> _StubModule:
        return _StubModule(spec.name)

    def exec_module(self, module: _StubModule) -> None:
        pass


def _reset_seeds() -> None:
    """Seed the global generators, so that a solution that uses them gets a reproducible grade."""
    random.seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(0)


def _import_slow_libraries(source: bytes) -> None:
    """Import before forking, or an import inside a function would use each exercise's CPU time."""
    for library in ("numpy", "torch"):
        if re.search(rf"(import|from)\s+{library}\b".encode(), source):
            with contextlib.suppress(ImportError):
                __import__(library)


def _load_solution(job: dict[str, Any], loader: Loader) -> ModuleType:
    files = {name: base64.b64decode(content) for name, content in job["files"].items()}
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    sys.meta_path.insert(0, _StubImporter())
    builtins.input = _make_failing_function("input() is unavailable during grading")
    _import_slow_libraries(b" ".join([*files.values(), repr(job["cells"]).encode()]))
    _limit_memory(job["memory_megabytes"])
    _reset_seeds()

    module = ModuleType(Path(job["main_file"]).stem)
    module.__file__ = job["main_file"]
    sys.modules[module.__name__] = module
    loader.load_module(module, job["cells"])
    return module


class _Connection:
    """The pipes to the grader. The standard streams go to /dev/null, so printing is harmless."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0))
        self.replies = os.fdopen(os.dup(1), "w")
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self.sender_pid = os.getpid()  # the only process that may send

    def send_message(self, **message: Any) -> None:
        if os.getpid() != self.sender_pid:  # student code forked this process
            os._exit(0)
        print(json.dumps(message), file=self.replies, flush=True)

    def receive_message(self) -> Any:
        line = self.requests.readline()
        if not line:  # the grader has exited
            os._exit(0)
        return json.loads(line)


def _decode_argument(argument: dict[str, Any], grader: _Connection) -> Any:
    """Return the argument's value, or a proxy if it is a callback."""
    if "callback" not in argument:
        return argument["value"]

    def call_grader(*arguments: Any, **keywords: Any) -> Any:
        call = {"arguments": _to_json(arguments), "keywords": _to_json(keywords)}
        grader.send_message(callback=argument["callback"], **call)
        reply = grader.receive_message()
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["value"]

    return call_grader


def _has_children() -> bool:
    if not hasattr(os, "WNOHANG"):  # Windows
        return False
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _serve_exercise(module: ModuleType, grader: _Connection) -> None:
    # Acknowledge after the fork, or both processes could buffer the first request.
    grader.send_message(serving=True)
    while request := grader.receive_message():
        name = request["function"]
        function = getattr(module, name, None)
        if not callable(function):
            message = _append_skipped(f"there is no function {name} in the file")
            function = _make_failing_function(message)
        _reset_seeds()
        outcomes = []
        for case in request["cases"]:
            arguments = [_decode_argument(argument, grader) for argument in case]
            outcomes.append(capture_outcome(function, arguments))
        grader.send_message(outcomes=outcomes, has_children=_has_children())


def _serve_solution(job: dict[str, Any], grader: _Connection) -> None:
    loader = Loader(job["cpu_seconds"], job["excluded"], grader.send_message)
    try:
        module = _load_solution(job, loader)
    except BaseException as error:
        grader.send_message(load_error=_serialize_error(error))
        return
    _skipped_statements.extend(loader.skipped)
    grader.send_message(load_error=None, skipped=loader.skipped, timed_out=loader.timed_out)
    while grader.receive_message():
        _run_forked(partial(_serve_exercise, module, grader), job["cpu_seconds"], grader)


def _run_forked(target: Callable[[], None], cpu_seconds: int, grader: _Connection) -> None:
    """Run `target` in a child process with its own CPU limit, and send its exit status."""
    if not hasattr(os, "fork"):  # Windows
        target()
        return
    child_pid = os.fork()
    if child_pid == 0:
        try:
            grader.sender_pid = os.getpid()
            # The soft limit sends SIGXCPU, which identifies the cause. The hard one sends SIGKILL.
            _set_limit("RLIMIT_CPU", cpu_seconds, hard_margin=1)
            target()
        finally:
            os._exit(0)
    _, status = os.waitpid(child_pid, 0)
    grader.send_message(exit_status=os.waitstatus_to_exitcode(status))


def _set_limit(name: str, limit: int, hard_margin: int = 0) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(getattr(resource, name), (limit, limit + hard_margin))


def _limit_memory(megabytes: int) -> None:
    """Some torch builds reserve more than `megabytes` on import, so add a margin to that."""
    if sys.platform == "linux":
        page_counts = Path("/proc/self/statm").read_text().split()
        reserved_bytes = int(page_counts[5]) * os.sysconf("SC_PAGE_SIZE")  # data and stack
        _set_limit("RLIMIT_DATA", max(megabytes << 20, reserved_bytes + _MIN_FREE_BYTES))


def main() -> None:
    grader = _Connection()
    job = grader.receive_message()
    if job["user_id"]:  # root is exempt from RLIMIT_NPROC and from file permissions
        os.setgroups([])
        os.setgid(job["user_id"])
        os.setuid(job["user_id"])
    _set_limit("RLIMIT_FSIZE", 64 << 20)
    _set_limit("RLIMIT_CORE", 0)
    if job["is_sandboxed"]:  # otherwise the limit would count all of the user's processes
        _set_limit("RLIMIT_NPROC", 12)
    grader.send_message(ready=True)
    _run_forked(partial(_serve_solution, job, grader), job["loading_seconds"], grader)


if __name__ == "__main__":
    main()
