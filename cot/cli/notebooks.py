import re

lazy import jupytext

from cot.cli.options import Out
from cot.errors import InputError
from cot.places import NOTEBOOKS
from cot.storage.outputs import OutputDirectory
lazy from cot.storage.wheel import build_wheel


def run_notebooks(*, output_directory: Out, source: str = "") -> None:
    """Write a Jupyter notebook for each lecture, and a wheel for it to install.

    For example:
      cot notebooks --out labs --source https://example.org/cot-0.2.0-py3-none-any.whl

    Args:
        output_directory: The directory to write them to.
        source: The URL of the published wheel, or git+ and your repository's URL, for Colab.
    """
    if source and not re.match(r"(git\+)?(https?|file)://", source):
        raise InputError(f"--source must begin with https:// or git+https://, got {source!r}")
    scripts = {f"{path.stem}.ipynb": path.read_text() for path in NOTEBOOKS.glob("*.py")}
    wheel_name, wheel = build_wheel()
    outputs = OutputDirectory(output_directory)
    outputs.check_conflicts([*scripts, wheel_name])
    for name, script in sorted(scripts.items()):
        script = script.replace('SOURCE = ""', f"SOURCE = {source!r}")
        notebook = jupytext.reads(script, "py:percent")
        del notebook.metadata["jupytext"]  # otherwise saving it would look for a paired script
        print(f"Wrote {outputs.write_file(name, jupytext.writes(notebook, 'ipynb'))}")
    print(f"Wrote {outputs.write_file(wheel_name, wheel)}, which a notebook installs if necessary")
