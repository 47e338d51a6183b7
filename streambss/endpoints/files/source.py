"""A file as an input: the recordings in it, one after the other. It can be read again from its start."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streambss.endpoints.address import Address
from streambss.endpoints.bare import explained
from streambss.endpoints.base import EndpointError, Metadata, Source, Stream
from streambss.endpoints.files import loudness, registry, tags
from streambss.endpoints.files.format import Format, Part
from streambss.endpoints.files.span import LEAD_BYTES, Span
from streambss.endpoints.pcm import widest
from streambss.endpoints.setup import Setup
from streambss.numerics import Samples

MAX_PARTS = 10_000
MAX_FAULTS = 5  # that are named


class FileIn(Source):
    rewindable = True

    def __init__(self, address: Address, setup: Setup) -> None:
        super().__init__(address)
        self._parts: list[Part] = []
        self._unread: list[str] = []
        self._stray = 0  # bytes that belong to no recording
        with explained(f"read {self.name}"):
            file = registry.whole(Path(address.target), self.name)
            lead, kind = file.read(0, LEAD_BYTES), registry.format_of(file) or registry.FORMATS["rare"]
            if not kind.marked:
                if (found := registry.by_content(lead)) and file.finder.find(lead) == 0:
                    raise EndpointError(f"{self.name} is {found.name}, not {kind.name}: name it {found.suffixes[0]}")
                self._parts.append(kind.read(file, setup))
            elif not lead:
                raise EndpointError(f"{self.name} is empty")
            else:
                self._split(file, kind, setup)
        if not self._parts:
            raise EndpointError(f"{self.name} holds no sound")
        self.stream = self._joined()
        self._tally()

    def blocks(self) -> Iterator[Samples]:
        count = 0
        with explained(f"read {self.name}"):
            for part in self._parts:
                for block in part.blocks():
                    count += len(block)
                    yield block.astype(self.stream.encoding.numbers, copy=False)
        self.stream = replace(self.stream, frames=count)  # a header's figure may have been an estimate
        self._tally()

    def _split(self, rest: Span, first: Format, setup: Setup) -> None:
        """Account for every byte, as a recording, a tag, or neither."""
        for _ in range(MAX_PARTS):
            body = tags.skipped(rest)
            kind, lead = registry.after_tags(body) if rest.start else first, body.read(0, LEAD_BYTES)
            if kind and kind.lead and not body.finder.begins(lead) and body.finder.find(lead):
                kind = None  # it was a guess, and the real beginning is near
            if body.start - rest.start > (body.tag_bytes if kind and kind.tagged else 0):
                self._unread.append("an ID3 or APE tag")
            if kind:
                self._add(kind.read(body, setup))
                size = self._parts[-1].size
            else:
                size = body.end(1)
                self._stray += size if size > LEAD_BYTES or any(lead[:size]) else 0  # zeros are padding
            if not (rest := body.cut(size)).size:
                return
        raise EndpointError(f"{self.name} is damaged, or is over {MAX_PARTS:,} files joined end to end")

    def _add(self, part: Part) -> None:
        if self._parts:
            first = self._parts[0].stream
            first.check_joins(part.stream, self.name)
            if part.stream.metadata != first.metadata and part.stream.metadata.names():
                self._unread.append("the metadata of all but the first of the joined files")
            part.stream = replace(part.stream, metadata=Metadata())
        self._parts.append(part)

    def _joined(self) -> Stream:
        streams = [part.stream for part in self._parts]
        metadata, lengths = streams[0].metadata, [stream.frames for stream in streams if stream.frames is not None]
        if len(streams) > 1:
            metadata = loudness.blanked(metadata)
        return replace(
            streams[0],
            encoding=widest([stream.encoding for stream in streams]) if streams[1:] else streams[0].encoding,
            frames=sum(lengths) if len(lengths) == len(streams) else None,
            metadata=metadata.lacking(*self._unread),
        )

    def _tally(self) -> None:
        parts = self._parts
        self.losses.missing_frames = sum(part.losses.missing_frames for part in parts)
        self.losses.torn = sum(part.losses.torn for part in parts)
        facts = list(dict.fromkeys(fault for part in parts for fault in part.faults))[:MAX_FAULTS]
        facts += [f"is {len(parts):,} files joined end to end: all were read"] if len(parts) > 1 else []
        facts += [f"has {self._stray:,} bytes that are in no known format, and were not read"] if self._stray else []
        self.notes = [f"{self.name} {fact}" for fact in facts]
