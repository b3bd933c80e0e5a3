"""The grader's side of the worker protocol, which `worker.py` specifies.

Student code can write to the worker's pipe. Every reply is therefore untrusted data, and a
malformed one terminates the worker.
"""

import json
import os
import signal
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import cycle
from tempfile import TemporaryDirectory
from threading import Event, Timer
from typing import Any

from cot.errors import InputError, SandboxError, WorkerStoppedError
from cot.grading.exercise import Case, CaseRunner, Function, NewProcessCases, decode_outcome
from cot.grading.sandbox.launcher import SANDBOX_HELP, Sandbox
from cot.grading.sandbox.loader import MAX_SKIPPED_COUNT
from cot.grading.solution import Solution

_MAX_REPLY_BYTES = 4 << 20
_IMPORT_SECONDS = 10  # extra CPU time for loading a solution, which may import torch
_MAX_LOAD_RETRIES = 3  # each one skips another statement that terminated the worker
_INVALID_REPLY = "the worker process sent an invalid reply to the grader"
_PROTOCOL_ERRORS = (OSError, ValueError, LookupError, TypeError, RecursionError)

# Under root, each worker gets a user id with no account. The range depends on the grader's pid.
_FIRST_USER_ID = 40_000 + 200 * (os.getpid() % 100)
_USER_IDS = cycle(range(_FIRST_USER_ID, _FIRST_USER_ID + 200))


class Session:
    """Runs one solution. If its code terminates the worker, the next exercise starts a new one."""

    def __init__(self, solution: Solution, sandbox: Sandbox) -> None:
        self.solution = solution
        self.sandbox = sandbox
        self.skipped: list[str] = []  # the statements skipped while loading, with the reasons
        self._cleanup: ExitStack | None = None  # set while a worker is running
        self._user_id: int | None = None
        self._has_children = False  # whether the current exercise left child processes
        self._location = ""  # of the statement that is being loaded
        self._excluded: list[str] = []  # the locations of statements that timed out or were fatal
        self._stderr = ""  # of the last closed worker

    def start_worker(self) -> None:
        """Load the solution unless a worker is running. Raise `WorkerStoppedError` on failure."""
        if self._cleanup:
            return
        for _ in range(_MAX_LOAD_RETRIES):
            try:
                return self._load_solution()
            except WorkerStoppedError:
                if not self._location:
                    raise
                self._excluded.append(self._location)
        self._load_solution()

    @contextmanager
    def open_exercise(self, function_name: str) -> Iterator[CaseRunner]:
        """Yield a `CaseRunner` that calls `function_name` in a new fork of the loaded solution."""
        self.start_worker()
        self._has_children = False
        with self._guard_exchange():
            self._send_message(True)
            self._receive_reply()
        try:
            yield partial(self._run_cases, function_name)
        finally:
            if self._has_children or not hasattr(os, "fork"):
                self.close()  # only a new worker isolates the next exercise
            if self._cleanup:
                with suppress(WorkerStoppedError), self._guard_exchange():
                    self._send_message(None)
                    self._receive_reply(expect_exit=True)

    def close(self) -> None:
        cleanup = self._cleanup
        if cleanup is None:
            return
        self._cleanup = None
        self._kill_worker()
        with cleanup, suppress(OSError), self._process:
            assert self._process.stderr
            self._stderr = self._process.stderr.read(1000).decode(errors="replace").strip()

    def _load_solution(self) -> None:
        self._location = ""
        self._launch_process()
        try:
            with self._guard_exchange():
                self._send_message(self._build_job())
                self._receive_reply()
        except WorkerStoppedError:
            raise SandboxError(f"the worker did not start: {self._stderr}") from None
        with self._guard_exchange():
            while "location" in (reply := self._receive_reply()):
                self._location = str(reply["location"])
            self._location = ""
            if reply["load_error"]:
                raise WorkerStoppedError(repr(decode_outcome(reply["load_error"])))
            skipped = [str(statement)[:200] for statement in reply["skipped"][:MAX_SKIPPED_COUNT]]
            self.skipped = self.skipped or skipped
            self._excluded += map(str, reply["timed_out"])  # a later worker skips them at once

    def _launch_process(self) -> None:
        command = self.sandbox.build_command()
        self._cleanup = ExitStack()
        scratch = self._cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        self._user_id = next(_USER_IDS) if self.sandbox.drops_root else None
        if self._user_id and self.sandbox.kind == "user":
            os.chown(scratch, self._user_id, self._user_id)
        self._process = subprocess.Popen(
            command,
            cwd=scratch,
            env=self.sandbox.build_environment(scratch),
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def _build_job(self) -> dict[str, Any]:
        return {
            "files": {name: b64encode(code).decode() for name, code in self.solution.files.items()},
            "main_file": self.solution.main_file,
            "cells": self.solution.cells,
            "user_id": self._user_id,
            "is_sandboxed": self.sandbox.kind != "none",
            "cpu_seconds": self.sandbox.cpu_seconds,
            "loading_seconds": 3 * self.sandbox.cpu_seconds + _IMPORT_SECONDS,
            "excluded": self._excluded,
            "memory_megabytes": self.sandbox.memory_megabytes,
        }

    def _run_cases(self, function_name: str, cases: Sequence[Case]) -> list[Any]:
        """Call the student's function on each case, and serve its calls to callbacks."""
        if isinstance(cases, NewProcessCases):
            session = Session(self.solution, replace(self.sandbox, hash_seed=1))
            session._excluded = list(self._excluded)
            with closing(session), session.open_exercise(function_name) as student:
                return student(list(cases))

        encoded, callbacks = _encode_cases(cases)
        json.dumps(encoded)  # outside the guard: an unserializable case is not the student's error
        message: object = {"function": function_name, "cases": encoded}
        for _ in range(10 * len(cases) + 1):
            with self._guard_exchange():
                self._send_message(message)
                reply = self._receive_reply()
                if "callback" not in reply:
                    self._has_children |= bool(reply["has_children"])
                    if len(reply["outcomes"]) != len(cases):
                        raise WorkerStoppedError(_INVALID_REPLY)
                    return [decode_outcome(outcome) for outcome in reply["outcomes"]]
                callback = callbacks[reply["callback"]]
                call = partial(callback, *reply["arguments"], **reply["keywords"])
            message = _run_callback(call)  # outside the guard: this time is not the student's
        self.close()
        raise WorkerStoppedError("the code called the model more than 10 times per question")

    def _send_message(self, message: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def _receive_reply(self, expect_exit: bool = False) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline(_MAX_REPLY_BYTES)
        if len(line) == _MAX_REPLY_BYTES:
            raise WorkerStoppedError(f"the code returned more than {_MAX_REPLY_BYTES >> 20} MB")
        if not line:  # the worker's root process has exited
            raise WorkerStoppedError(_describe_exit(1, self.sandbox.cpu_seconds))
        reply = json.loads(line)
        if "exit_status" in reply and not expect_exit:
            raise WorkerStoppedError(_describe_exit(reply["exit_status"], self.sandbox.cpu_seconds))
        if expect_exit and "exit_status" not in reply:
            raise WorkerStoppedError(_INVALID_REPLY)
        return reply

    @contextmanager
    def _guard_exchange(self) -> Iterator[None]:
        """Close the worker and raise `WorkerStoppedError` on a malformed reply or a timeout.

        The worker limits its own CPU time. This wall-clock timeout only catches blocked code, and
        is long enough that the machine's load changes no grade.
        """
        timeout = 12 * self.sandbox.cpu_seconds
        timed_out = Event()

        def handle_timeout() -> None:
            timed_out.set()
            self._kill_worker()

        timer = Timer(timeout, handle_timeout)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (WorkerStoppedError, *_PROTOCOL_ERRORS) as error:
            self.close()
            reason = str(error) if isinstance(error, WorkerStoppedError) else _INVALID_REPLY
            if timed_out.is_set():
                reason = f"the code timed out after {timeout} s; is it waiting for something?"
            raise WorkerStoppedError(reason) from None
        finally:
            timer.cancel()

    def _kill_worker(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        if self._user_id and self.sandbox.kind == "user":
            # There is no PID namespace, so kill every process of the worker's temporary user.
            command = ["sh", "-c", "kill -9 -1"]
            subprocess.run(command, user=self._user_id, cwd="/", check=False, capture_output=True)


def check_sandbox(sandbox: Sandbox) -> None:
    """Run trivial code, so that a broken sandbox raises `InputError` and fails no student."""
    solution = Solution("solution.py", {"solution.py": b"import numpy"})
    try:
        with closing(Session(solution, sandbox)) as session:
            session.start_worker()
        if session.skipped:
            raise SandboxError(session.skipped[0])
    except (SandboxError, WorkerStoppedError) as error:
        raise InputError(f"the sandbox does not work here ({error}). {SANDBOX_HELP}") from None


def _describe_exit(status: int, cpu_seconds: int) -> str:
    """A negative `status` is the number of the signal that terminated the process."""
    if sys.platform != "win32" and -status in (signal.SIGXCPU, signal.SIGKILL):
        hint = "is there an infinite loop, or endless printing?"
        return f"the code exceeded {cpu_seconds} s of CPU time; {hint}"
    if status < 0:
        return f"the code crashed Python (signal {-status})"
    return "the code terminated the process, as os._exit does"


def _encode_cases(cases: Sequence[Case]) -> tuple[list[list[dict[str, Any]]], list[Function]]:
    """Return the cases as JSON data, and their callable arguments, which stay in this process."""
    callbacks: list[Function] = []

    def encode_argument(argument: Any) -> dict[str, Any]:
        if not callable(argument):
            return {"value": argument}
        if argument not in callbacks:
            callbacks.append(argument)
        return {"callback": callbacks.index(argument)}

    encoded = [[encode_argument(argument) for argument in case] for case in cases]
    return encoded, callbacks


def _run_callback(call: partial[Any]) -> dict[str, Any]:
    try:
        return {"value": call()}
    except (InputError, TypeError) as error:  # the student's error, raised again in the worker
        return {"error": str(error)}
    except Exception as error:
        raise SandboxError(f"{call.func.__name__} failed: {error!r}") from error
