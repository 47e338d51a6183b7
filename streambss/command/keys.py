"""Single keys from the terminal, without waiting and without Enter."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def keyboard() -> Iterator[Callable[[], str]]:
        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else ""

else:
    import os
    import select
    import termios
    import tty

    @contextmanager
    def keyboard() -> Iterator[Callable[[], str]]:
        """Gives a function that returns the keys pressed since it was last called."""
        terminal = sys.stdin.fileno()
        before = termios.tcgetattr(terminal)

        def ours() -> bool:
            """A job in the background would be stopped for touching the terminal."""
            with suppress(OSError):
                return os.tcgetpgrp(terminal) == os.getpgrp()
            return False

        def pressed() -> str:
            with suppress(OSError, termios.error):
                if ours():
                    tty.setcbreak(terminal, termios.TCSANOW)  # each time, since the shell undoes it at Ctrl-Z
                    if select.select([terminal], [], [], 0)[0]:
                        return os.read(terminal, 64).decode(errors="ignore")
            return ""

        try:
            yield pressed
        finally:
            with suppress(termios.error):
                if ours():
                    termios.tcsetattr(terminal, termios.TCSANOW, before)
