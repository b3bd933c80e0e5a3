"""Finds each student's files in one file, a directory, or a zip from Canvas or Moodle.

The source is listed as entries, whose content is read on demand, and the entries are grouped by
student. No zip is extracted to disk.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from cot.errors import AmbiguousSubmissionError, InputError, UnreadableSubmissionError
from cot.grading.lms.file_names import EMPTY_ROSTER, Owner, Roster, parse_file_name
from cot.grading.solution import Solution, get_solution_type, is_module, is_source

_MAX_FILE_COUNT = 200  # source files and zips per student
_MAX_SOURCE_BYTES = 20 << 20  # per student
_MAX_ZIP_BYTES = 500 << 20  # per student; a zip may also contain large files that are not code
_MAX_CLASS_ZIP_BYTES = 20 << 30

# The last part of a directory's path. Directories are listed so that an empty one gets a grade.
_DIRECTORY = ("/",)
_IGNORED_NAMES = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "venv", "site-packages"}


class Entry(NamedTuple):
    """A file or a directory, on disk or in a zip."""

    parts: tuple[str, ...]  # of its relative path
    size: int
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def is_directory(self) -> bool:
        return self.parts[-1:] == _DIRECTORY

    @property
    def is_nested(self) -> bool:
        return len(self.parts) > 1

    def parse_owner(self, roster: Roster = EMPTY_ROSTER) -> Owner | None:
        return parse_file_name(self.parts[0], self.is_nested, roster)


@dataclass
class Submission:
    student: str
    id: str
    late: bool = False
    entries: list[Entry] = field(default_factory=list)
    platform: str = ""  # "canvas" or "moodle", if the file names are in that LMS's format
    lms_file_names: set[str] = field(default_factory=set)  # as they are in the download
    missing_note: str = ""  # why an empty submission needs manual review

    def read_files(self) -> dict[str, bytes]:
        """Return the student's source files by path, including those inside their zips."""
        try:
            entries = _expand_zips(self.entries)
            files = _read_sources(entries)
        except (InputError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            message = f"the submission's zip was rejected: {error}"
            if any(is_source(entry.name) for entry in self.entries):  # one may be the solution
                raise AmbiguousSubmissionError(message) from error
            raise UnreadableSubmissionError(message) from error
        zips = [entry for entry in entries if get_solution_type(entry.name) == "zip"]
        if not files and any(entry not in self.entries for entry in zips):
            raise AmbiguousSubmissionError("the zip contains a nested zip, which is not opened")
        return files


def _select_code(entries: Sequence[Entry]) -> list[Entry]:
    """Return the source files and the zips, and enforce the limits on their count and size."""
    selected = [entry for entry in entries if get_solution_type(entry.name)]
    source_bytes = sum(entry.size for entry in selected if is_source(entry.name))
    if len(selected) > _MAX_FILE_COUNT or source_bytes > _MAX_SOURCE_BYTES:
        limits = f"{_MAX_FILE_COUNT} files or {_MAX_SOURCE_BYTES >> 20} MB of code"
        raise UnreadableSubmissionError(f"the submission exceeds the limit of {limits}")
    return selected


def _expand_zips(entries: Sequence[Entry]) -> list[Entry]:
    """Return the source files and the zips, including those inside the zips, one level deep."""
    selected = _select_code(entries)
    archives = [entry for entry in selected if get_solution_type(entry.name) == "zip"]
    if sum(archive.size for archive in archives) > _MAX_ZIP_BYTES:
        limit = f"{_MAX_ZIP_BYTES >> 20} MB"
        raise AmbiguousSubmissionError(f"the submission's zips exceed {limit}; extract the code")
    for archive in archives:
        members = _list_zip(archive.read())
        nested = [member._replace(parts=archive.parts + member.parts) for member in members]
        selected = _select_code(selected + nested)
    return selected


def _read_sources(entries: Sequence[Entry]) -> dict[str, bytes]:
    files = {}
    for entry in entries:
        path = "/".join(entry.parts)
        if path in files:
            raise AmbiguousSubmissionError(f"the submission has two files named {path}")
        if is_source(path):
            files[path] = entry.read()
    return files


def _is_ignored(name: str) -> bool:
    return name in _IGNORED_NAMES or name.startswith(".")


def _normalize_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Drop the ignored entries, and convert paths to NFC, since macOS writes NFD."""
    normalized = []
    for entry in entries:
        if entry.parts and not any(_is_ignored(part) for part in entry.parts):
            parts = tuple(unicodedata.normalize("NFC", part) for part in entry.parts)
            normalized.append(entry._replace(parts=parts))
    return normalized


def _list_zip(source: Path | bytes) -> list[Entry]:
    stream = BytesIO(source) if isinstance(source, bytes) else source
    try:
        archive = ZipFile(stream, metadata_encoding="utf-8")  # macOS omits the UTF-8 flag
    except UnicodeDecodeError:
        archive = ZipFile(stream)

    def read_member(member: ZipInfo) -> bytes:
        with archive.open(member) as file:
            return file.read(member.file_size)  # bounded, even if the declared size is false

    entries = []
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # splits at both / and \
        if path.anchor or ".." in path.parts:
            raise InputError(f"the path {member.filename!r} escapes the zip's root directory")
        parts = path.parts + _DIRECTORY if member.is_dir() else path.parts
        entries.append(Entry(parts, member.file_size, partial(read_member, member)))
    return _normalize_entries(entries)


def list_directory(directory: Path, excluded: Sequence[Path] = ()) -> list[Entry]:
    entries = []
    for path in sorted(directory.rglob("*")):
        # A symlink could point at the reference solutions, or at another student's files.
        if path.is_symlink() or any(map(path.is_relative_to, excluded)):
            continue
        parts = path.relative_to(directory).parts
        if path.is_dir():
            parts += _DIRECTORY
        if path.is_dir() or path.is_file():
            entries.append(Entry(parts, path.stat().st_size, path.read_bytes))
    return _normalize_entries(entries)


def _list_source(source: Path, excluded: Sequence[Path]) -> list[Entry]:
    if not source.exists():
        raise InputError(f"there is no file or directory {source}")
    if source.is_dir():
        return list_directory(source.resolve(), [path.resolve() for path in excluded])
    source_entry = Entry((source.name,), source.stat().st_size, source.read_bytes)
    if get_solution_type(source.name) != "zip" or source_entry.parse_owner():
        return [source_entry]
    try:
        entries = _list_zip(source)
        if sum(entry.size for entry in entries) > _MAX_CLASS_ZIP_BYTES:
            raise InputError(f"its uncompressed size exceeds {_MAX_CLASS_ZIP_BYTES >> 30} GB")
    except (BadZipFile, InputError) as error:
        raise InputError(f"{source} was rejected: {error}") from error
    if _is_single_submission(entries):  # the zip's name is the student's name
        return [entry._replace(parts=(source.stem, *entry.parts)) for entry in entries]
    return entries


def _is_single_submission(entries: Sequence[Entry]) -> bool:
    top_level_files = [entry.name.lower() for entry in entries if not entry.is_nested]
    return "solution.py" in top_level_files or "solution.ipynb" in top_level_files


def _can_hold_code(entry: Entry) -> bool:
    return entry.is_nested or bool(get_solution_type(entry.name))


def _unwrap_class(entries: Sequence[Entry]) -> list[Entry] | None:
    """If one directory wraps the whole class, return its content. Ignore a roster beside it."""
    work = [entry for entry in entries if _can_hold_code(entry) or entry.parse_owner()]
    top_level_names = {entry.parts[0] for entry in work}
    if len(top_level_names) != 1 or not work[0].is_nested or work[0].parse_owner():
        return None

    inner = [entry._replace(parts=entry.parts[1:]) for entry in work]
    inner = [entry for entry in inner if entry.parts != _DIRECTORY]
    if any(entry.parse_owner() for entry in inner):
        return inner
    students = {entry.parts[0] for entry in inner if _can_hold_code(entry)}
    if len(students) > 1 and not _is_single_submission(inner):
        return inner
    return _unwrap_class(inner)


def find_submissions(
    source: Path, excluded: Sequence[Path] = (), roster: Roster = EMPTY_ROSTER
) -> list[Submission]:
    """Group the files of `source` by student, without the grader's own paths in `excluded`."""
    entries = _list_source(source, excluded)
    entries = _unwrap_class(entries) or entries
    owners = [entry.parse_owner(roster) for entry in entries]
    # Each id must have one name. In ann_2027_01_hw.py and bob_2027_01_hw.py, 2027 is not an id.
    identities = {(owner.id, owner.name) for owner in owners if owner}
    are_ids_unique = len({id for id, _ in identities}) == len(identities)

    submissions: dict[str, Submission] = {}
    for entry, owner in zip(entries, owners, strict=True):
        parts = entry.parts[1:] if entry.is_nested else entry.parts  # relative to the submission
        if owner and are_ids_unique:
            default = Submission(owner.name, owner.id, platform=owner.platform)
            submission = submissions.setdefault(owner.id, default)
            submission.late = submission.late or owner.late
            submission.lms_file_names.add(entry.parts[0])
            # Restore the file's original name, unless another file has it already.
            is_taken = any(other.parts == (owner.file_name,) for other in submission.entries)
            if owner.file_name and not entry.is_nested and not is_taken:
                parts = (owner.file_name,)
        else:  # outside Canvas and Moodle, the directory or the file has the student's name
            stem = re.sub(r"(\.(py|ipynb))?\.\w+$", "", entry.name, flags=re.IGNORECASE)
            name = entry.parts[0] if entry.is_nested else stem
            submission = submissions.setdefault(name, Submission(name, name))
        if not entry.is_directory:
            submission.entries.append(entry._replace(parts=parts))

    if not submissions:
        raise InputError(f"there are no submissions in {source}")
    return list(submissions.values())


def add_sibling_modules(solution: Solution, file: Path) -> Solution:
    """Add the modules that the grader would accept from the directory of the solution's `file`.

    That may be a home directory with large unrelated trees, so a subdirectory is listed only once
    its name occurs in the code read so far, as it must in an import.
    """
    modules = {}
    identifiers = set(re.findall(r"\w+", solution.join_sources()))
    pending = [file.parent]
    unvisited = []
    while pending:
        for path in sorted(pending.pop().glob("*")):
            name = path.relative_to(file.parent).as_posix()
            if path == file or _is_ignored(path.name):
                continue
            if is_module(name) and path.is_file():
                modules[name] = path.read_bytes()
                identifiers.update(re.findall(r"\w+", modules[name].decode(errors="replace")))
            elif is_module(f"{name}/__init__.py"):  # it may be a package
                unvisited.append(path)
        pending += [path for path in unvisited if path.name in identifiers and path.is_dir()]
        unvisited = [path for path in unvisited if path.name not in identifiers]
    return solution._replace(files={**modules, **solution.files})
