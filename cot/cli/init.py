from pathlib import Path

from cot.cli.train import train_recipes
from cot.errors import InputError
from cot.places import Course
lazy from cot.harness.runs import run_claims
lazy from cot.storage.outputs import OutputDirectory
lazy from cot.storage.wheel import build_wheel
lazy from cot.training.store import Store

_TEMPLATE_DIRECTORY = Path(__file__).parent / "course"
# Each file's template. The suffix .txt keeps pytest and the linters from collecting them.
_TEMPLATES = {
    "README.md": "readme.txt",
    "claims/parity.py": "parity.txt",
    "claims/recipes.py": "recipes.txt",
    "claims/test_parity.py": "claims.txt",
    "claims/lecture/parity.md": "story.txt",
    "claims/lecture/figures.toml": "figures.txt",
    ".github/workflows/claims.yml": "workflow.txt",
    ".gitignore": "gitignore.txt",
}
_OPTIONAL_FILES = ("README.md", ".gitignore")  # an existing repository keeps its own


def run_init(directory: Path, /) -> None:
    """Start a course of your own, with a task, a claim and a GitHub workflow.

    This trains the course's two small models, and writes its first ledger.

    For example:
      cot init my-course

    Args:
        directory: The directory to write the course to.
    """
    root = directory.resolve()
    outputs = OutputDirectory(root)
    existing = [name for name in _OPTIONAL_FILES if (root / name).exists()]
    names = [name for name in _TEMPLATES if name not in existing]
    outputs.check_conflicts(names)
    if (root / "claims/ledger.json").exists():
        raise InputError(f"{root} has a course already; choose another directory")
    for name in names:
        outputs.write_file(name, (_TEMPLATE_DIRECTORY / _TEMPLATES[name]).read_bytes())
    wheel_name, wheel = build_wheel()
    outputs.write_file(f"vendor/{wheel_name}", wheel)

    course = Course(root / "claims")
    train_recipes(course.load_own_recipes().values(), Store(course, progress=True), commit=True)
    if run_claims(course.claims, ["--accept"]).failure_count:
        raise InputError(f"a claim fails; see why with: pytest {course.claims}")
    print(f"Wrote a course to {root}. In that directory, run: pytest claims")
