"""The `streambss` command. Each part is imported when it runs, so that `--help` is instant."""

import gc
import os
import sys

import typer

from streambss.command.app import app
from streambss.command.output import Exit, complain
from streambss.errors import StreambssError


def main() -> None:
    # Nothing here gains from threaded BLAS, and its idle threads spin on the cores that the signal needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        code = app(args=sys.argv[1:] or ["--help"], prog_name="streambss", standalone_mode=False)
    except typer.TyperException as error:
        complain(f"{getattr(error, 'format_message', error.__str__)()} (see --help)")
        code = Exit.REFUSED
    except StreambssError as error:
        complain(str(error))
        code = Exit.REFUSED
    except KeyboardInterrupt, typer.Abort:
        code = Exit.INTERRUPTED
    gc.freeze()  # or the exit would first search all that numba has loaded for garbage, a third of a short run's time
    sys.exit(int(code or 0))
