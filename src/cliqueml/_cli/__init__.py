"""The command line. Help and usage errors must not wait for NumPy, pandas or scikit-learn to load."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import copy_context
from inspect import BoundArguments
from typing import Any

import cyclopts

import cliqueml
from cliqueml._cli import commands
from cliqueml._cli.counterfactuals import counterfactuals
from cliqueml._note import ON_COMMAND_LINE
from cliqueml._terminal import printable

app = cyclopts.App(
    name="cliqueml",
    help="Find out which variables matter for which rows.",
    version=cliqueml.__version__,
    help_format="plaintext",  # Loading a Markdown parser would slow the help by a quarter.
    default_parameter=cyclopts.Parameter(negative=()),
)
_COMMANDS = (commands.explain, commands.show, commands.compare, commands.report, counterfactuals)
for command in _COMMANDS:
    app.command(command)


def _fail(message: str, code: int) -> int:
    print(f"cliqueml: {printable(' '.join(message.split()))}", file=sys.stderr)
    return code


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {printable(str(message).strip().partition(chr(10))[0])}", file=sys.stderr)


def _run(command: Callable[..., None], bound: BoundArguments) -> None:
    ON_COMMAND_LINE.set(True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cliqueml.CliqueWarning)  # They are among the findings.
        warnings.showwarning = _show_warning
        command(*bound.args, **bound.kwargs)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit code. CLIQUEML_TRACEBACK=1 shows errors in full."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        if command in _COMMANDS:
            copy_context().run(_run, command, bound)
        else:  # --help or --version
            command(*bound.args, **bound.kwargs)
    except cyclopts.CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("CLIQUEML_TRACEBACK"):
            raise
        if isinstance(error, OSError) and error.strerror:
            return _fail(error.strerror + (f": {error.filename}" if error.filename else ""), 1)
        expected = isinstance(error, ValueError | TypeError | ImportError | OSError)
        return _fail(str(error) if expected else f"{type(error).__name__}: {error}", 1)
    return 0


def run() -> int:
    """Run the command as a whole process, which collects its garbage seldom, and not at all on exit."""
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code
