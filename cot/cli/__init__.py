"""The `cot` command. `cot NAME` calls `run_NAME` in the module `cot.cli.NAME`.

cyclopts derives a command's options and its `--help` from that function's signature and docstring.
Only the invoked command's module is imported, so a command that needs no torch starts at once.
"""

import atexit
import gc
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from textwrap import fill, indent
from typing import Any

lazy from cyclopts import App, CycloptsError, Parameter, Token, convert
lazy from cyclopts.help import HelpPanel

from cot.errors import InputError, make_unknown_name_error

COMMANDS = {
    "check": "Run the lecture's claims, or check a deck or a student's solution.",
    "init": "Start a course of your own.",
    "train": "Retrain tiny models.",
    "ask": "Ask a tiny model one question.",
    "slides": "Write the lecture's slides with their measured figures.",
    "notebooks": "Write a Jupyter notebook for each lecture.",
    "report": "Write a web page, plots and LaTeX macros of the claims.",
    "sweep": "Retrain and rerun claims on many seeds.",
    "download": "Download large models' published outputs.",
    "eval": "Compare methods on one model and one dataset.",
    "score": "Score a model's saved replies.",
    "solve": "Decide a SAT or QBF formula with PENCIL.",
    "handout": "Write a solution.py for students to fill in.",
    "grade": "Grade students' submissions in a sandbox.",
    "gradescope": "Build a Gradescope autograder.",
}
# The command that installs each library that may be absent.
_INSTALL_COMMANDS = {
    "make install": "IPython jupytext markdown_it math_verify matplotlib nbformat pptx",
    'pip install ".[hf]"': "transformers tokenizers huggingface_hub sklearn",
    'pip install ".[server]"': "openai",
    'pip install ".[cluster]"': "distributed",
}
_USAGE_ERROR_STATUS = 2
_INTERRUPT_STATUS = 130  # 128 + SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's error is printed with no traceback."""
    name, *tokens = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("", "-h", "--help"):
        _print_usage()
        return 0 if name else _USAGE_ERROR_STATUS
    gc.set_threshold(50_000)  # avoids repeated collections while torch is imported
    atexit.register(_skip_final_collection)
    try:
        return _run_command(name, tokens) or 0
    except (InputError, CycloptsError, OSError) as error:
        message, status = str(error), _USAGE_ERROR_STATUS
    except ModuleNotFoundError as error:
        message, status = _format_install_hint(error), _USAGE_ERROR_STATUS
    except KeyboardInterrupt:
        message, status = "interrupted; run the same command again to resume", _INTERRUPT_STATUS
    print(f"cot {name}: {message}", file=sys.stderr)
    return status


def _skip_final_collection() -> None:
    """Collecting torch's objects at exit takes 0.2 s. Triton would report them as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _print_usage() -> None:
    print("Usage: cot COMMAND\n")
    print("A lecture on chain-of-thought reasoning in which every claim is a test.\n")
    for name, summary in COMMANDS.items():
        print(f"  {name:12}{summary}")
    print("\n`cot COMMAND --help` describes a command and gives examples.")


def _run_command(name: str, tokens: Sequence[str]) -> int | None:
    if name not in COMMANDS:
        raise make_unknown_name_error(name, list(COMMANDS), "command")
    module = import_module(f"cot.cli.{name}")
    app = App(
        f"cot {name}",
        default_command=getattr(module, f"run_{name}"),
        default_parameter=Parameter(negative=(), allow_repeating=True, converter=_convert_strictly),
        help_format="plaintext",
        help_formatter=_print_options,
        version_flags=[],
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    # cyclopts would give the words after --exercise=NAME to that option too, so it goes last.
    end = tokens.index("--") if "--" in tokens else len(tokens)
    options = sorted(tokens[:end], key=lambda token: token.startswith("--exercise="))
    status: int | None = app([*options, *tokens[end:]], print_error=False, exit_on_error=False)
    return status


def _convert_strictly(value_type: Any, tokens: Sequence[Token]) -> Any:
    """Reject 2.5 for an integer, which cyclopts would round."""
    value = convert(value_type, tokens)
    if type(value) is int and not re.fullmatch(r"[-+]?\d+", tokens[0].value):
        raise ValueError("expected an integer")
    return value


def _print_options(console: object, options: object, panel: HelpPanel) -> None:
    """Replaces cyclopts' formatters, which keep the line breaks of a docstring."""
    for entry in panel.entries:
        choices = f" One of: {', '.join(entry.choices)}." if entry.choices else ""
        has_default = entry.default not in (None, "False", "()", "[]")
        default = f" Default: {entry.default}." if has_default else ""
        description = " ".join(entry.description.primary_renderable.plain.split())
        required = " (required)" if entry.required else ""
        print(f"  {' '.join(entry.display_labels_with_metavar)}{required}")
        print(indent(fill(description + choices + default, 74), " " * 6))


def _format_install_hint(error: ModuleNotFoundError) -> str:
    library, _, _ = (error.name or "").partition(".")
    for command, libraries in _INSTALL_COMMANDS.items():
        if library in libraries.split():
            return f"this needs {library}; in the checkout, run: {command}"
    raise error
