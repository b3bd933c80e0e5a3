"""Builds the command line and the environment of a worker process.

The sandbox kind "bubblewrap" is for `cot grade`. "user" only switches to an unprivileged user, and
is for Gradescope, where bubblewrap cannot start. "none" provides no isolation.
"""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cot.errors import InputError
from cot.places import CLAIMS, PACKAGE, ROOT

SANDBOX_HELP = """Student code runs only in a sandbox, which needs Linux and bubblewrap.
  Debian, Ubuntu: sudo apt install bubblewrap
  Ubuntu 24.04 and later also restrict user namespaces: allow them for bwrap in AppArmor
  Windows: grade inside WSL 2. macOS: grade inside a Linux virtual machine
docs/graders.md has the steps. On a machine that is disposable already, pass --no-sandbox."""

_TMPFS_BYTES = 64 << 20


@dataclass(frozen=True)
class Sandbox:
    kind: Literal["bubblewrap", "user", "none"] = "bubblewrap"
    secret_paths: Sequence[Path] = ()  # hidden even inside a directory that Python needs
    cpu_seconds: int = 10  # per exercise
    memory_megabytes: int = 1500
    hash_seed: int = 0

    @property
    def drops_root(self) -> bool:
        return self.kind != "none" and os.geteuid() == 0

    def build_command(self) -> list[str]:
        # The package is hidden in the sandbox, so the worker's source is passed with -c.
        files = [Path(__file__).with_name(name) for name in ("loader.py", "worker.py")]
        source = "\n".join(file.read_text() for file in files)
        command = [str(_make_absolute(sys.executable)), "-B", "-P", "-c", source]
        return self.build_bubblewrap_prefix() + command if self.kind == "bubblewrap" else command

    def build_environment(self, scratch_directory: str) -> dict[str, str]:
        home = "/tmp" if self.kind == "bubblewrap" else scratch_directory
        environment = {
            "PATH": os.defpath,
            "HOME": home,
            "TMPDIR": home,
            "USER": "student",
            # Workers run concurrently, so each gets one thread.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "MKL_NUM_THREADS": "1",
            "PYTHONHASHSEED": str(self.hash_seed),  # makes grades reproducible
            "MPLBACKEND": "Agg",
        }
        if "SYSTEMROOT" in os.environ:  # Python needs it on Windows
            environment["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
        return environment

    def build_bubblewrap_prefix(self) -> list[str]:
        """Return a command prefix that isolates the network, the processes and the file system."""
        bwrap = shutil.which("bwrap")
        if not bwrap:
            raise InputError(f"bwrap is not on the PATH. {SANDBOX_HELP}")
        command = [bwrap, "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts"]
        if self.drops_root:  # keep only the capabilities that the worker needs to switch user
            command += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            command += ["--unshare-user"]
        command += ["--die-with-parent", "--new-session"]
        return [*command, *self._build_mount_options(), "--chdir", "/tmp"]

    def _build_mount_options(self) -> list[str]:
        """Mount the system and Python read-only, and a small writable /tmp."""
        paths = [Path(name) for name in ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")]
        for prefix in map(_make_absolute, (sys.prefix, sys.base_prefix)):
            paths += [prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        visible = {path for path in paths if path.exists()}
        hidden = _find_paths_to_hide([ROOT, PACKAGE, CLAIMS, *self.secret_paths], visible)
        options = ["--proc", "/proc", "--dev", "/dev"]
        options += ["--perms", "1777", "--size", str(_TMPFS_BYTES), "--tmpfs", "/tmp"]

        parents = {parent for path in visible for parent in path.parents}
        for parent in sorted(parents - {Path("/"), Path("/tmp")}):
            options += ["--dir", str(parent)]
        for path in sorted(visible | hidden):  # a directory must precede its content
            if path not in hidden:
                options += ["--ro-bind", str(path), str(path)]
            elif path.is_dir():
                options += ["--tmpfs", str(path)]
            else:
                options += ["--ro-bind", os.devnull, str(path)]
        for link in _iterate_python_symlinks():
            if not any(link.is_relative_to(path) for path in visible):
                options += ["--dir", str(link.parent), "--symlink", str(link.readlink()), str(link)]

        hidden_directories = [path for path in hidden if path.is_dir()]
        for path in [*hidden_directories, Path("/dev"), Path("/")]:
            options += ["--remount-ro", str(path)]
        return options


def _make_absolute(path: str | Path) -> Path:
    """Collapse `..`, as in ../bin/python. Resolving symlinks too would leave the virtualenv."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _iterate_python_symlinks() -> Iterator[Path]:
    """Yield the symlink chain of `sys.executable`, which may pass through ~/.local/bin."""
    path = _make_absolute(sys.executable)
    while path.is_symlink():
        yield path
        path = _make_absolute(path.parent / path.readlink())


def _find_paths_to_hide(secret_paths: Sequence[Path], visible: set[Path]) -> set[Path]:
    """Return every alias of `secret_paths` under `visible`: /lib often links to /usr/lib."""
    real_secrets = {secret.resolve() for secret in secret_paths if secret.exists()}
    hidden = set()
    for path in visible:
        real_path = path.resolve()
        for secret in real_secrets:
            if real_path in secret.parents:
                hidden.add(path / secret.relative_to(real_path))
    return hidden
