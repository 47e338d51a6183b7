"""Which sound cards there are, and which one an address means."""

import os
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

from streambss.endpoints.address import Address
from streambss.endpoints.base import EndpointError
from streambss.errors import SettingError

Side = Literal["input", "output"]
INSTALL = "install it with `apt install libportaudio2`, `dnf install portaudio` or `pacman -S portaudio`"


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    api: str
    channels: dict[Side, int]
    rate: float
    default_for: tuple[Side, ...]

    def __str__(self) -> str:
        return f"{self.index} {self.name} ({self.api})"


@dataclass(frozen=True)
class Port:
    """One direction of a card."""

    card: Card
    side: Side
    picks: list[int]
    """The card's channels that are used, counted from 0."""
    latency: float | str

    @property
    def width(self) -> int:
        """How many channels must be opened to reach those."""
        return max(self.picks) + 1

    def __str__(self) -> str:
        return f"{self.card.name} ({self.card.api}) {self.side} {','.join(str(pick + 1) for pick in self.picks)}"


def portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError as error:
        raise EndpointError(f"sound cards need the PortAudio library: {INSTALL}") from error
    module: ModuleType = sounddevice
    return module


def cards() -> list[Card]:
    library = portaudio()
    apis: list[dict[str, Any]] = library.query_hostapis()
    sides: tuple[Side, ...] = ("input", "output")
    return [
        Card(
            device["index"],
            device["name"],
            apis[device["hostapi"]]["name"],
            {side: device[f"max_{side}_channels"] for side in sides},
            device["default_samplerate"],
            tuple(side for side in sides if library.default.device[side] == device["index"]),
        )
        for device in library.query_devices()
    ]


def choose(among: list[Card], side: Side, name: str, api: str) -> Card:
    """The card with that index, name or part of a name; with no name, the default or else the only one."""
    able = [card for card in among if card.channels[side]]
    offered = [card for card in able if api.lower() in card.api.lower()]
    if name.isdecimal():
        found = [card for card in offered if card.index == int(name)]
    else:
        found = [card for card in offered if name.lower() in card.name.lower()]
        found = [
            card for card in found if (name.lower() == card.name.lower() if name else side in card.default_for)
        ] or found
    if len(found) == 1:
        return found[0]
    wanted = " of ".join(repr(word) for word in (name, api) if word) or "the default"
    if found:
        raise SettingError(
            f"{wanted} fits several {side}s; choose by index or with ?api=: {'; '.join(map(str, found))}"
        )
    raise EndpointError(f"no sound card {side} fits {wanted}; there are: {'; '.join(map(str, able)) or 'none'}")


def port(address: Address, side: Side, channels: int | None) -> Port:
    """What `address` asks for. With neither a map nor `channels`, it is stereo if the card is."""
    address.allow("channels", "api", "latency")
    api = address.options.get("api", "")
    if api.lower() == "asio":
        os.environ["SD_ENABLE_ASIO"] = "1"  # read when sounddevice is imported
    try:
        latency = float(address.options["latency"]) / 1000 if "latency" in address.options else None
        picks = (
            [int(word) - 1 for word in address.options["channels"].split(",")] if "channels" in address.options else []
        )
    except ValueError:
        raise SettingError(f"{address.name}: write channels=3,7 and latency=20 (in ms)") from None
    if latency is not None and not 0 < latency <= 10:
        raise SettingError(f"{address.name}: latency must be above 0 and at most 10,000 ms")
    card = choose(cards(), side, address.target, api)
    picks = picks or list(range(channels or min(2, card.channels[side])))
    if not all(0 <= pick < card.channels[side] for pick in picks):
        raise SettingError(
            f"{card.name} has the {side}s 1 to {card.channels[side]}, not {', '.join(str(p + 1) for p in picks)}"
        )
    if side == "output" and len(set(picks)) < len(picks):
        raise SettingError(f"{address.name} names an output twice")
    if channels and len(picks) != channels and not (side == "output" and channels == 1):
        raise SettingError(f"{address.name} names {len(picks)} of the {side}s, but the stream has {channels} channels")
    return Port(card, side, picks, latency or "low")
