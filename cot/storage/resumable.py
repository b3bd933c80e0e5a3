"""The output directory of a command that resumes: `cot eval`, `cot grade` and `cot sweep`.

One process writes to it at a time. It records the settings of its run, and rejects a run with
other settings, whose results would be mixed with the saved ones.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock, Timeout

from cot.errors import InputError
from cot.storage.files import report_corrupt_file
from cot.storage.migrations import FORMAT_VERSION, Json, read_json
from cot.storage.outputs import OutputDirectory


class ResumableDirectory(OutputDirectory):
    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / ".cot" / "running.lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}; wait for it to end") from None
        with lock:
            yield

    def read_settings(self, name: str, migrate: Callable[[Json], Json] = dict) -> Json:
        """Return the previous run's settings from the file `name`, or {} if there is none."""
        path = self.path / name
        if not path.exists():
            return {}
        hint = "if the inputs and the options are those of the last run, delete it and run again"
        with report_corrupt_file(path, hint):
            return read_json(path, migrate)

    def write_settings(self, name: str, settings: Json) -> None:
        self.rename_user_file(name)  # keeps an edited copy whose settings still match
        self.write_file(name, json.dumps({"format": FORMAT_VERSION, **settings}, indent=1))

    def reject_changes(self, differences: Sequence[str]) -> None:
        """Raise unless `differences`, the previous run's settings that differ, is empty."""
        if differences:
            cause = f"{self.path} holds a run with {' and '.join(differences)}"
            raise InputError(f"{cause}; use the same, or another --out")
