"""The ``sksurvomics`` command.

Nothing heavy is imported until the arguments have been checked.
"""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

__all__ = ["main"]

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code.

    Parameters
    ----------
    argv : list of str, optional
        The arguments; by default, those of the process.

    Returns
    -------
    int
        0 for success, 1 for a failure, 2 for a mistake in the arguments, 130 after Ctrl-C.
    """
    if argv is None:  # the process is ours
        # Imports make a million objects and no garbage; looking for some is a fifth of start-up.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return _INTERRUPTED


def _run(arguments: list[str]) -> int:
    import typer

    from sksurvomics.cli import _benefit, _compare, _describe, _factors, _fit, _validate  # noqa: F401
    from sksurvomics.cli._app import app
    from sksurvomics.cli._console import describe_error, show_warning, tell

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            code = app(arguments or ["--help"], prog_name="sksurvomics", standalone_mode=False)
    except Exception as error:
        if os.environ.get("SKSURVOMICS_TRACEBACK"):
            raise
        for line in f"error: {describe_error(error)}".splitlines():
            tell(line)
        return getattr(error, "exit_code", 1) if isinstance(error, typer.TyperException) else 1
    if code == _INTERRUPTED:
        tell("Interrupted.")
    return code or 0
