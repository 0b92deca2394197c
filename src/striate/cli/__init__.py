"""The `striate` command: parsing and printing.

Each command imports what it needs when it runs, so that `--help` waits for neither NumPy nor LLVM.
"""

import atexit
import gc
import io
import sys

INTERRUPTED = 130  # the shell's status for Ctrl-C
# Imports make many objects and little garbage. At Python's 700, collecting takes a tenth of a prediction.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OBJECTS_BEFORE_THE_FIRST = 160_000  # the imports of training alone leave over 100,000


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # spares the exit a last collection, which takes a twentieth of a prediction
    gc.set_threshold(_OBJECTS_BEFORE_THE_FIRST)
    gc.callbacks.append(_collect_as_usual)
    _use_utf8()
    try:
        from striate.cli.app import app

        app(arguments, prog_name="striate", obj=sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (OSError, MemoryError, ValueError) as error:
        from striate.cli.printing import is_mistake, report_mistake

        if not is_mistake(error):
            raise
        report_mistake(error)
        sys.exit(1)


def _collect_as_usual(*_: object) -> None:
    """The collector calls it once, at its first collection."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.remove(_collect_as_usual)


def _use_utf8() -> None:
    """Files and pipes get UTF-8, which can spell any name. A terminal gets escapes for what it lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
