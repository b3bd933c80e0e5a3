"""Atomic writes, content hashes, and errors for corrupt or unwritable files."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cot.errors import CorruptFileError, InputError, WriteError
from cot.places import PACKAGE


@contextmanager
def report_corrupt_file(path: Path, hint: str) -> Iterator[None]:
    """Convert errors from parsing `path` in this block to a CorruptFileError."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise CorruptFileError(f"{path} is damaged ({cause}); {hint}") from error


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash_values(*parts: object) -> str:
    return hash_text(repr(parts))


def hash_json(content: object) -> str:
    return hash_text(json.dumps(content, sort_keys=True))


def hash_files(files: Iterable[Path]) -> str:
    return hash_values(*map(compute_checksum, sorted(files)))


def hash_source(*extra_files: Path, exclude: Collection[str] = ()) -> str:
    """Hash the package's Python source, without the subpackages in `exclude`, and `extra_files`."""
    files = PACKAGE.rglob("*.py")
    included = [file for file in files if file.relative_to(PACKAGE).parts[0] not in exclude]
    return hash_files([*included, *extra_files])


def list_visible_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory` by relative path, except dotfiles and __pycache__."""
    files = {}
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory).as_posix()
        if path.is_file() and not re.search(r"(^|/)(\.|__pycache__)", name):
            files[name] = path
    return files


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError, such as a full disk, to a WriteError that names `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary file, then rename it, so that no reader sees a partial file."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with report_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                yield file
            temporary.replace(path)
    finally:
        with suppress(OSError):  # it was renamed, or never created
            temporary.unlink()


def write_atomically(path: Path, content: str | bytes) -> None:
    with open_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
