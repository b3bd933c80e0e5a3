"""Download published data from GitHub at pinned commits, and verify it against downloads.txt.

evaluation/published.py parses the files, and docs/methods.md credits their sources.
"""

import os
from functools import cache
from pathlib import Path

lazy import pooch

from cot.errors import InputError
from cot.places import get_cache_directory
from cot.storage.files import compute_checksum

HOST = "https://raw.githubusercontent.com"
COMMITS = {
    "openai/grade-school-math": "3101c7d5072418e28b9008a6636bde82a006892c",
    "veronica320/Faithful-COT": "301784317c99cf348cfad92a1b3e8810900e095b",
    "suzgunmirac/BIG-Bench-Hard": "9ee07bd481feebf959a6b59d61ea57bdcf30964d",
    "princeton-nlp/tree-of-thought-llm": "ab400345c5ea39d28ea6d7d3be0e417b11113c87",
    "spcl/graph-of-thoughts": "363421c61c7bc11edf32845a697ae2aaccd75463",
    # These two state no licence, so their files must never be redistributed.
    "kojima-takeshi188/zero_shot_cot": "5ef330fcdeec0cd26aee27943504f91f8ec1c33c",
    "shizhediao/active-prompt": "1923e44b880cb144223d5cc88fd93ce67ffff961",
}


@cache
def load_registry() -> dict[str, str]:
    """Return the SHA-256 hash of each file, by its name: OWNER/REPOSITORY/PATH."""
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return dict(line.split() for line in lines)


def get_data_directory() -> Path:
    return Path(os.environ.get("COT_DATA") or get_cache_directory() / "data")


def is_data_available() -> bool:
    return all((get_data_directory() / name).exists() for name in load_registry())


def fetch_file(suffix: str) -> Path:
    """Return the one registered file whose name ends in `suffix`, from $COT_DATA or the cache."""
    registry = load_registry()
    (name,) = [name for name in registry if name.endswith(suffix)]
    path = get_data_directory() / name
    if path.exists() and compute_checksum(path) == registry[name]:
        return path  # without importing pooch
    if os.environ.get("COT_DATA"):
        raise InputError(f"COT_DATA is set, but {path} is missing or has the wrong SHA-256 hash")

    owner, repository, file_path = name.split("/", 2)
    url = f"{HOST}/{owner}/{repository}/{COMMITS[f'{owner}/{repository}']}/{file_path}"
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.Pooch(get_data_directory(), HOST, registry, {name: url}, retry_if_failed=2)
    try:
        return Path(downloader.fetch(name))
    except (OSError, ValueError) as error:
        hint = "set COT_DATA to a directory with a copy"
        raise InputError(f"cannot download {url} ({type(error).__name__}); {hint}") from error
