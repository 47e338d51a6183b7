"""SigMF: bare samples, and beside them a file that describes them. A recording goes by the name of that file."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

lazy import jsonschema
lazy import sigmf

from streambss.endpoints.address import Address
from streambss.endpoints.base import SIGMF, EndpointError, Metadata, Stream, bare_encoding
from streambss.endpoints.files.format import BarePart, Format, Part
from streambss.endpoints.files.sink import BareFile, check_free, write_whole
from streambss.endpoints.files.span import Span
from streambss.endpoints.pcm import ENCODINGS
from streambss.endpoints.setup import Setup
from streambss.errors import SettingError
from streambss.settings import MAX_RATE, MIN_RATE, within

MAX_BYTES = 1 << 26  # of the description: half a million annotations
DATATYPES = {
    **{
        f"{kind}{size}": f"r{code}{size}_le"
        for kind, code, size in [("f", "f", 32), ("f", "f", 64), ("s", "i", 16), ("s", "i", 32)]
    },
    **{"s8": "ri8", "u8": "ru8", "cf32": "cf32_le", "cf64": "cf64_le", "cs16": "ci16_le", "cs8": "ci8", "cu8": "cu8"},
}
# What was true only of the bytes that came in.
STALE = "core:sha512", "core:dataset", "core:trailing_bytes", "core:collection"


def read(span: Span, setup: Setup) -> Part:
    if span.size > MAX_BYTES:
        raise EndpointError(f"{span.name} is over {MAX_BYTES >> 20} MiB, which is too large for a SigMF description")
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # of annotations past the end, which are carried over as they are
            described = json.loads(span.read(0, span.size))
            recording = sigmf.SigMFFile(metadata=described)
            recording.validate()
            data = sigmf.sigmffile.get_dataset_filename_from_metadata(span.path, described)
    except jsonschema.ValidationError as error:
        raise EndpointError(f"{span.name} is no valid SigMF: {error.message[:200]}") from error
    except (ValueError, KeyError, TypeError, RecursionError, sigmf.error.SigMFError) as error:
        raise EndpointError(f"{span.name} is no valid SigMF: {error}") from error
    about, headers = described["global"], [capture.get("core:header_bytes", 0) for capture in recording.get_captures()]
    name = next((name for name, datatype in DATATYPES.items() if datatype == about["core:datatype"]), None)
    if name is None:
        raise EndpointError(f"{span.name} holds {about['core:datatype']}, not one of {', '.join(DATATYPES.values())}")
    if data is None:
        raise EndpointError(f"{span.name} has no samples beside it, in {span.path.with_suffix('.sigmf-data').name}")
    if any(headers[1:]):
        raise EndpointError(f"{span.name} has headers between its captures, which are not read")
    if (rate := about.get("core:sample_rate", setup.rate)) is None:
        raise SettingError(f"{span.name} does not hold its sample rate: give --rate")
    within("rate", rate, MIN_RATE, MAX_RATE)
    metadata = Metadata(sigmf=json.dumps(described))
    stream = Stream(rate, recording.num_channels, ENCODINGS[name], metadata=metadata, measured=True)
    size = max(0, Path(data).stat().st_size - sum(headers) - about.get("core:trailing_bytes", 0))
    return BarePart(replace(span, path=Path(data), start=sum(headers), size=size), stream, span.size)


class Writer(BareFile):
    def __init__(self, address: Address, setup: Setup, stream: Stream) -> None:
        encoding, self._description = bare_encoding(replace(setup, format=None), stream), Path(address.target)
        if encoding.name not in DATATYPES:
            raise SettingError(f"SigMF cannot hold {encoding.name} samples: use --out-format s32")
        check_free(self._description, setup.force)
        data = replace(address, target=str(self._description.with_suffix(".sigmf-data")))
        super().__init__(data, setup, stream, encoding, lambda frames: b"")
        self.notes += stream.metadata.dropped([SIGMF])

    def finish(self) -> None:
        super().finish()
        stream = self._stream
        described = json.loads(stream.metadata.sigmf or '{"global": {}, "captures": [{"core:sample_start": 0}]}')
        about = {key: value for key, value in described["global"].items() if key not in STALE}
        about |= {"core:datatype": DATATYPES[self.encoding.name], "core:sample_rate": stream.rate}
        for capture in described["captures"]:
            capture.pop("core:header_bytes", None)
        described = {"annotations": []} | described | {"global": about | {"core:num_channels": stream.channels}}
        write_whole(self._description, sigmf.SigMFFile(metadata=described).dumps())


FORMAT = Format(name="SigMF", read=read, writers={".sigmf-meta": Writer}, iq=True)
