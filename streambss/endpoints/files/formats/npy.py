"""NumPy arrays."""

import io
from collections.abc import Iterator
from dataclasses import replace
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from streambss.blocks import as_floats
from streambss.endpoints.address import Address
from streambss.endpoints.base import EndpointError, Sink, Stream, bare_encoding
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.sink import BareFile
from streambss.endpoints.files.span import Signature, Span
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError, SignalError
from streambss.numerics import Samples
from streambss.settings import MAX_CHANNELS


class Reader(Part):
    def __init__(self, span: Span, setup: Setup) -> None:
        self._span = span
        try:
            with span.open() as file:
                read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
                self._shape, self._by_column, self._dtype = read_header(file)
                self._start = file.tell()
            if self._dtype.hasobject:
                raise ValueError("it holds Python objects")
            array = self._mapped()
        except (ValueError, OverflowError, SyntaxError, TokenError) as error:
            raise EndpointError(f"{span.name} is damaged, or is no array of numbers: {error}") from error
        if array.ndim not in (1, 2) or (array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS):
            wanted = f"(frames,) or (frames, channels), with 1 to {MAX_CHANNELS} channels"
            raise SignalError(f"{span.name} has the shape {array.shape}, not {wanted}")
        channels = array.shape[1] if array.ndim == 2 else 1
        as_floats(array[:0], channels, iq := array.dtype.kind == "c")
        if setup.rate is None:
            raise SettingError(f"{span.name} does not hold its sample rate: give --rate")
        encoding = f"f{max(32, min(64, 8 * array.itemsize))}" if array.dtype.kind == "f" else "s16"
        encoding = "s32" if array.dtype.kind != "f" and array.itemsize == 4 else encoding
        encoding = "f64" if array.itemsize == 8 else encoding
        encoding = f"cf{64 if array.itemsize > 8 else 32}" if iq else encoding
        stream = Stream(setup.rate, channels, ENCODINGS[encoding], len(array), flat=array.ndim == 1, measured=True)
        super().__init__(stream, self._start + array.nbytes)

    def blocks(self) -> Iterator[Samples]:
        stream = self.stream
        for at in range(0, stream.frames or 0, stream.block):
            block = np.array(self._mapped()[at : at + stream.block])  # mapped anew, so that old pages are let go
            if block.dtype.kind in "iu" and block.itemsize == 4:
                block = block / 2.0**31 - (block.dtype.kind == "u")  # float32 would lose eight bits
            yield as_floats(block, stream.channels, stream.encoding.iq).reshape(-1, stream.channels)

    def _mapped(self) -> np.ndarray[tuple[int, ...], np.dtype[np.generic]]:
        offset = self._span.start + self._start
        return np.memmap(self._span.path, self._dtype, "r", offset, self._shape, "F" if self._by_column else "C")


def create(address: Address, setup: Setup, stream: Stream) -> Sink:
    encoding = bare_encoding(replace(setup, format=None), stream)
    if encoding.size == 3 or (encoding.iq and not encoding.is_float):
        raise SettingError(
            f"an array cannot hold {encoding.name} samples: use --out-format {'cf32' if encoding.iq else 's32'}"
        )
    descr = encoding.numbers.str if encoding.is_float else f"<{'u' if encoding.zero else 'i'}{encoding.size}"

    def header(frames: int) -> bytes:
        """NumPy pads it, so that the first axis can grow in place."""
        shape, text = (frames,) if stream.flat else (frames, stream.channels), io.BytesIO()
        npy.write_array_header_1_0(text, {"descr": descr, "fortran_order": False, "shape": shape})
        return text.getvalue()

    sink = BareFile(address, setup, stream, encoding, header)
    sink.holds_gaps = encoding.is_float
    sink.notes += stream.metadata.dropped()
    return sink


FORMAT = Format(
    name="an array",
    read=Reader,
    signatures=(Signature(npy.MAGIC_PREFIX, rb"[\1-\3]\0"),),
    writers={".npy": create},
    needs=("rate",),
    records=True,
    iq=True,
)
