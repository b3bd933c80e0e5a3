"""Parses the file names in Canvas and Moodle downloads.

>>> parse_file_name("leeann_LATE_123_456_tally-1.py", is_directory=False)
Owner(platform='canvas', name='leeann', id='123', late=True, file_name='tally.py')
>>> parse_file_name("Ann Lee_123_assignsubmission_file", is_directory=True).id
'123'

The patterns follow Canvas's lib/content_zipper.rb and Moodle's mod/assign/classes/downloader.php.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cot.errors import InputError

Roster = Mapping[str, str]  # the gradebook's student names, by id
EMPTY_ROSTER: Roster = {}

_CANVAS_FILE = r"(?:\d+_(?P<file>.+)|(?:text|link)\.html)"
_CANVAS = re.compile(rf"_(?P<late>LATE_|late_)?(?P<id>\d+)_{_CANVAS_FILE}")  # follows the name
_CANVAS_ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<id>anon_[A-Za-z0-9]+)_{_CANVAS_FILE}")
# The id is a student's or a group's. The default group has none.
_MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
_COPY_NUMBER = re.compile(r"(?:-\d+| ?\(\d+\))+(?=\.\w+$)")  # appended by Canvas or by a browser


class Owner(NamedTuple):
    platform: str
    name: str  # a student's or a group's
    id: str
    late: bool
    file_name: str  # the original name of the uploaded file


def normalize_name(name: str) -> str:
    """Remove spaces, punctuation, accents and letter case, which both platforms may change."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name)).casefold()


def parse_file_name(name: str, is_directory: bool, roster: Roster = EMPTY_ROSTER) -> Owner | None:
    if match := _MOODLE.fullmatch(name):
        return Owner("moodle", match["name"], match["id"] or match["name"], False, match["file"])
    if is_directory:
        return None
    if match := _CANVAS_ANONYMOUS.fullmatch(name):
        return _make_canvas_owner(match["id"], match)

    # In team_1_101_5001_a.py the id may be 1 or 101, since a group's name can end in a number and
    # a file's can begin with one. The roster decides; without it, 1 is too short for an id.
    candidates = list(_iterate_canvas_parses(name))
    for owner in candidates:
        if normalize_name(roster.get(owner.id, "")) == normalize_name(owner.name):
            return owner
    plausible = [owner for owner in candidates if len(owner.id) > 2]
    enrolled = [owner for owner in plausible if owner.id in roster]
    if len(enrolled) > 1:
        raise InputError(
            f"{name} is ambiguous: it could have the id {enrolled[0].id} or {enrolled[1].id}. "
            "Extract the download, and join the group's name to its number, as in team7"
        )
    return next(iter(enrolled or plausible or candidates), None)


def _iterate_canvas_parses(name: str) -> Iterator[Owner]:
    for underscore in re.finditer("(?<=.)(?<!_LATE)_", name):
        if match := _CANVAS.fullmatch(name, underscore.start()):
            owner_name = name[: underscore.start()]
            yield _make_canvas_owner(owner_name, match)
            if match["late"] or re.search(r"_\d+$", owner_name):
                return  # Canvas removes any number between two underscores from a name


def _make_canvas_owner(name: str, match: re.Match[str]) -> Owner:
    file_name = _COPY_NUMBER.sub("", match["file"] or "")
    return Owner("canvas", name, match["id"], bool(match["late"]), file_name)
