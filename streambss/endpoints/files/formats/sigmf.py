"""SigMF: bare samples, and beside them a file that describes them. A recording goes by the name of that file."""

import json
import warnings
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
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
DATATYPES = {"f32": "rf32_le", "f64": "rf64_le", "s16": "ri16_le", "s32": "ri32_le", "s8": "ri8", "u8": "ru8"}
DATATYPES |= {"cf32": "cf32_le", "cf64": "cf64_le", "cs16": "ci16_le", "cs8": "ci8", "cu8": "cu8"}
START = "core:sample_start"
# What was true only of the bytes that came in.
STALE = "core:sha512", "core:dataset", "core:trailing_bytes", "core:collection"


def read(span: Span, setup: Setup) -> Part:
    if span.size > MAX_BYTES:
        raise EndpointError(f"{span.name} is over {MAX_BYTES >> 20} MiB, which is too large for a SigMF description")
    try:
        with warnings.catch_warnings(action="ignore"):  # of annotations past the end, which are carried over
            described = {"captures": [], "annotations": []} | json.loads(span.read(0, span.size))
            described["annotations"].sort(key=itemgetter(START))
            recording = sigmf.SigMFFile(metadata=described)
            recording.validate()
            data = sigmf.sigmffile.get_dataset_filename_from_metadata(span.path, described)
    except jsonschema.ValidationError as error:
        raise EndpointError(f"{span.name} is no valid SigMF: {error.message[:200]}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, sigmf.error.SigMFError) as error:
        raise EndpointError(f"{span.name} is no valid SigMF: {error}") from error
    about, headers = described["global"], [capture.get("core:header_bytes", 0) for capture in recording.get_captures()]
    held = about["core:datatype"].replace("8_le", "8").replace("8_be", "8")  # a byte has no order
    name = next((name for name, datatype in DATATYPES.items() if datatype == held), None)
    if name is None:
        raise EndpointError(f"{span.name} holds {about['core:datatype']}, not one of {', '.join(DATATYPES.values())}")
    if data is None:
        raise EndpointError(f"{span.name} has no samples beside it, in {span.path.with_suffix('.sigmf-data').name}")
    if any(headers[1:]):
        raise EndpointError(f"{span.name} has headers between its captures, which are not read")
    if (rate := about.get("core:sample_rate", setup.rate)) is None:
        raise SettingError(f"{span.name} does not hold its sample rate: add it, or give --rate to `streambss run`")
    within("rate", rate, MIN_RATE, MAX_RATE)
    metadata = Metadata(sigmf=json.dumps(described))
    stream = Stream(rate, recording.num_channels, ENCODINGS[name], metadata=metadata, measured=True)
    size = max(0, Path(data).stat().st_size - sum(headers) - about.get("core:trailing_bytes", 0))
    return BarePart(replace(span, path=Path(data), start=sum(headers), size=size), stream, span.size)


def companions(description: Path) -> list[Path]:
    paths = [description.with_suffix(".sigmf-data")]
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):  # `read` names what is wrong
        if 0 < description.stat().st_size <= MAX_BYTES:
            paths.append(description.parent / json.loads(description.read_bytes())["global"]["core:dataset"])
    return list(dict.fromkeys(paths))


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
        if self._frames < (stream.frames or 0):  # the run stopped early
            end = about.get("core:offset", 0) + max(self._frames, 1)
            for name in "captures", "annotations":
                described[name] = [each for each in described[name] if each[START] < end]
        write_whole(self._description, sigmf.SigMFFile(metadata=described).dumps())


FORMAT = Format(name="SigMF", read=read, writers={".sigmf-meta": Writer}, companions=companions, iq=True)
