"""The output directory of a command. It replaces or deletes only the files that `cot` wrote.

A manifest in `.cot/` records the name and checksum of each file written. Any other file is a user
file: one that the user created, or an output that they edited.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cot.errors import InputError
from cot.storage import migrations
from cot.storage.files import compute_checksum, open_atomically, report_write_errors

_MANIFEST = ".cot/manifest.jsonl"
_BACKUP_DIRECTORY = ".cot/backup"


class OutputDirectory:
    def __init__(self, path: Path, rename_conflicts: bool = False) -> None:
        """Overwriting a user file raises InputError, or with `rename_conflicts` renames it."""
        self.path = path
        self.rename_conflicts = rename_conflicts
        self.renamed: dict[str, str] = {}  # old name -> new name
        self._has_backups = False
        self.checksums: defaultdict[str, set[str]] = defaultdict(set)  # by file name
        if (path / _MANIFEST).exists():
            for line in (path / _MANIFEST).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line truncated by a full disk
                    name, checksum = json.loads(line)
                    self.checksums[name].add(checksum)

    def check_conflicts(self, names: Iterable[str]) -> None:
        """Raise if any of `names` is a user file. Call this before slow work and any write."""
        for name in names:
            if self._is_user_file(name):
                raise InputError(
                    f"{self.path / name} has changes that would be lost, since it is your own "
                    "file or you have edited it; rename it, or write elsewhere"
                )

    def write_file(self, name: str, content: str | bytes) -> Path:
        content = content.encode() if isinstance(content, str) else content
        path = self.path / name
        if path.is_file() and path.read_bytes() == content:
            self._record_checksum(name, path)
        else:
            with self.open_file(name) as file:
                file.write(content)
        return path

    @contextmanager
    def open_file(self, name: str) -> Iterator[BinaryIO]:
        """Open `name` for an atomic, streaming write."""
        with open_atomically(self.path / name) as file:
            yield file
            file.flush()
            if self.rename_conflicts:
                self.rename_user_file(name)
            self.check_conflicts([name])
            self._create_backup(name)
            # Before the rename, so that the manifest lists the file even after an interruption.
            self._record_checksum(name, Path(file.name))

    def remove_file(self, name: str) -> None:
        """Delete an outdated output, unless it is a user file."""
        if not self._is_user_file(name):
            self._create_backup(name)
            (self.path / name).unlink(missing_ok=True)

    def rename_user_file(self, name: str) -> None:
        path = self.path / name
        if self._is_user_file(name):
            renamed = path.with_stem(f"{path.stem}-edited-{compute_checksum(path)[:6]}")
            self.renamed[name] = path.replace(renamed).name

    def _is_user_file(self, name: str) -> bool:
        path = self.path / name
        if not path.exists() or self._is_unedited(name):
            return False
        if name in self.checksums:
            return not _is_corrupt_json(path)
        return not migrations.has_output_signature(path)

    def _is_unedited(self, name: str) -> bool:
        path = self.path / name
        is_recorded = compute_checksum(path) in self.checksums.get(name, ())
        return is_recorded or migrations.is_unedited_output(path)

    def _create_backup(self, name: str) -> None:
        """Back up a file that resembles an output but matches no recorded checksum."""
        path = self.path / name
        if not path.exists() or self._is_unedited(name):
            return
        directory = self.path / _BACKUP_DIRECTORY
        directory.mkdir(parents=True, exist_ok=True)
        path.copy(directory / f"{compute_checksum(path)[:6]}-{path.name}")
        if not self._has_backups:
            message = f"{path} may have edits, so it is copied to {directory}, as are any others."
            print(message, file=sys.stderr)
        self._has_backups = True

    def _record_checksum(self, name: str, source: Path) -> None:
        checksum = compute_checksum(source)
        if checksum not in self.checksums[name]:
            manifest = self.path / _MANIFEST
            with report_write_errors(manifest):
                manifest.parent.mkdir(exist_ok=True)
                with manifest.open("a") as file:
                    file.write(f"\n{json.dumps([name, checksum])}")
            self.checksums[name].add(checksum)


def _is_corrupt_json(path: Path) -> bool:
    try:
        return path.suffix == ".json" and not isinstance(json.loads(path.read_bytes()), dict)
    except ValueError:
        return True
