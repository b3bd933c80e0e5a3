"""Build a wheel from this installation, so that another machine can install the same code."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.metadata import distribution
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cot.places import CHECKPOINTS, CLAIMS, NOTEBOOKS, PACKAGE
from cot.storage.files import list_visible_files

_WHEEL_METADATA = b"Wheel-Version: 1.0\nGenerator: cot\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_DIRECTORIES = {
    "cot": PACKAGE,
    "cot/claims": CLAIMS,
    "cot/checkpoints": CHECKPOINTS,
    "cot/notebooks": NOTEBOOKS,
}


def create_zip(files: Mapping[str, bytes]) -> bytes:
    """Zip `files`, and mark those with a shebang as executable."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            mode = 0o100755 if content.startswith(b"#!") else 0o100644
            member = ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, content, ZIP_DEFLATED)
    return buffer.getvalue()


def build_wheel() -> tuple[str, bytes]:
    """Return the wheel's file name and content.

    There may be no source tree to build from, and `cot` on PyPI is an unrelated project.
    """
    files = {}
    for prefix, directory in _DIRECTORIES.items():
        for name, path in list_visible_files(directory).items():
            files[f"{prefix}/{name}"] = path.read_bytes()

    installed = distribution("cot")
    dist_info = f"cot-{installed.version}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        files[f"{dist_info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{dist_info}/WHEEL"] = _WHEEL_METADATA
    record = ""
    for name, content in files.items():
        checksum = urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")
        record += f"{name},sha256={checksum},{len(content)}\n"
    files[f"{dist_info}/RECORD"] = f"{record}{dist_info}/RECORD,,\n".encode()
    return f"cot-{installed.version}-py3-none-any.whl", create_zip(files)
