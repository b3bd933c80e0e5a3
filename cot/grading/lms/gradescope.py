"""Builds the Gradescope zip: two scripts, this package as a wheel, and any private exercises."""

import json
from collections.abc import Sequence
from pathlib import Path

from cot.storage.wheel import build_wheel, create_zip

_SETUP_SCRIPT = """#!/usr/bin/env bash
# Runs once, as root, when Gradescope builds the image.
# The COT_ variables override the defaults in tests.
set -euo pipefail
root=${COT_ROOT:-/autograder} venv=${COT_VENV:-/opt/cot}
umask 022
# Exclude any Python in root's home directory, which student code cannot read.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
if ! python3 -c 'import ensurepip'; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y python3-venv
fi
# If the image has no Python 3.15, uv downloads it into a world-readable directory.
python3 -m venv "$venv-uv"
"$venv-uv/bin/pip" install --no-cache-dir uv
UV_PYTHON_INSTALL_DIR="$venv-python" "$venv-uv/bin/uv" venv --no-project --python 3.15 "$venv"
"$venv/bin/python" -m ensurepip --default-pip
torch=${COT_TORCH:-torch==2.16.0 --index-url https://download.pytorch.org/whl/cpu}
"$venv/bin/pip" install --no-cache-dir $torch
"$venv/bin/pip" install --no-cache-dir "$root"/source/cot-*.whl
"""

_RUN_SCRIPT = """#!/usr/bin/env bash
set -euo pipefail
root=${COT_ROOT:-/autograder} venv=${COT_VENV:-/opt/cot}
# Student code runs as another user, who can read the libraries but not the package cot.
chmod 700 "$root" "$venv"/lib/python*/site-packages/cot
export COT_CACHE="$root/cache"
exec "$venv/bin/python" -P -m cot.grading.lms.autograder "$root"
"""


def build_autograder(
    exercise_names: Sequence[str], private_directory: Path | None, seed: int, visibility: str
) -> bytes:
    settings = {"seed": seed, "exercises": exercise_names, "visibility": visibility}
    files = {
        "setup.sh": _SETUP_SCRIPT.encode(),
        "run_autograder": _RUN_SCRIPT.encode(),
        "settings.json": json.dumps(settings).encode(),
    }
    if private_directory:
        for path in private_directory.glob("*.py"):
            files[f"exercises/{path.name}"] = path.read_bytes()
    wheel_name, wheel = build_wheel()
    return create_zip(files | {wheel_name: wheel})
