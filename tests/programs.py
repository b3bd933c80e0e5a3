"""External programs. A test that needs a missing one is skipped, or fails under ALL_PROGRAMS."""

import os
import shutil
from functools import cache

import pytest

from cot.errors import InputError
from cot.grading.sandbox.launcher import Sandbox
from cot.grading.sandbox.session import check_sandbox


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


@cache
def is_sandbox_usable():
    """Bubblewrap may be installed but denied user namespaces, as on Ubuntu or in a container."""
    try:
        check_sandbox(Sandbox())
    except InputError:
        return False
    return True


def get_sandbox_options():
    """Return the options that `cot grade` needs here. The tests submit only trusted code."""
    return [] if is_sandbox_usable() else ["--no-sandbox"]


def require_program(program):
    if program == "bubblewrap":
        is_available = is_sandbox_usable()
    elif program == "chromium":
        is_available = bool(find_chromium())
    else:
        is_available = bool(shutil.which(program))
    if is_available:
        return
    reason = f"{program} is not installed, or cannot run here"
    if os.environ.get("ALL_PROGRAMS"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
