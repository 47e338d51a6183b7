"""A pipe that is read to its end, and from then on is a file like any other."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained
from streambss.endpoints.files.source import FileIn
from streambss.endpoints.pipe import open_pipe
from streambss.endpoints.setup import Setup


class Spooled(FileIn):
    def __init__(self, address: Address, setup: Setup) -> None:
        name = "standard input" if address.target == "-" else address.name
        with ExitStack() as stack:
            with explained(f"copy {name} to a temporary file in {tempfile.gettempdir()}"):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streambss-"))
                path = Path(folder, "input.raw" if setup.format and setup.rate else f"input{address.suffix}")
                with open_pipe(address, "rb", name) as pipe, path.open("wb") as file:
                    shutil.copyfileobj(pipe, file)
            super().__init__(Address(name, "file", str(path)), setup)
            self._folder = stack.pop_all()

    def close(self) -> None:
        self._folder.close()
