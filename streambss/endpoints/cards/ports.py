"""Which sound cards there are, and which one an address means."""

import os
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

from streambss.endpoints.address import Address
from streambss.endpoints.base import EndpointError
from streambss.endpoints.cards import host
from streambss.errors import SettingError

Side = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    api: str
    channels: dict[Side, int]
    rate: float
    default_for: tuple[Side, ...]
    api_default_for: tuple[Side, ...]

    @property
    def clock(self) -> int | str:
        """All that JACK lists runs on its server's clock. Elsewhere PortAudio does not tell which devices share one."""
        return self.api if self.api.startswith("JACK") else self.index

    def __str__(self) -> str:
        return f"{self.index} {self.name} ({self.api})"


@dataclass(frozen=True)
class Port:
    """One direction of a card."""

    card: Card
    side: Side
    picks: list[int]
    """The card's channels that are used, counted from 0."""
    width: int
    """How many channels are opened to reach those."""
    latency: float | str

    def settings(self, library: ModuleType) -> dict[str, Any]:
        """For sounddevice. CoreAudio resamples unless it may set the card's rate, and is told to fail otherwise."""
        exact = {"change_device_parameters": True, "fail_if_conversion_required": True}
        extra = library.CoreAudioSettings(**exact) if self.card.api == "Core Audio" else None
        return {"device": self.card.index, "channels": self.width, "dtype": "float32", "extra_settings": extra}

    def __str__(self) -> str:
        return f"{self.card.name} ({self.card.api}) {self.side} {','.join(str(pick + 1) for pick in self.picks)}"


def cards() -> list[Card]:
    return host.call(_cards)


def _cards(library: ModuleType) -> list[Card]:
    apis: list[dict[str, Any]] = library.query_hostapis()
    return [
        Card(
            device["index"],
            device["name"],
            apis[device["hostapi"]]["name"],
            {side: device[f"max_{side}_channels"] for side in SIDES},
            device["default_samplerate"],
            tuple(side for side in SIDES if library.default.device[side] == device["index"]),
            tuple(side for side in SIDES if apis[device["hostapi"]][f"default_{side}_device"] == device["index"]),
        )
        for device in library.query_devices()
    ]


def choose(among: list[Card], side: Side, name: str, api: str) -> Card:
    """The card with that index, name or part of a name; with no name, the default (of `api`) or else the only one."""
    able = [card for card in among if card.channels[side]]
    offered = [card for card in able if api.lower() in card.api.lower()]
    if name.isdecimal():
        found = [card for card in offered if card.index == int(name)]
    elif name:
        found = [card for card in offered if name.lower() in card.name.lower()]
        found = [card for card in found if name.lower() == card.name.lower()] or found
    else:
        found = [card for card in offered if side in (card.api_default_for if api else card.default_for)] or offered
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
    # Whole pairs, since ALSA gives the mean of two inputs for one, and plays an odd last output on the next as well.
    # Only a mono signal with no map is left to that, so that both loudspeakers play it.
    spread = side == "output" and channels == 1 and "channels" not in address.options
    width = 1 if spread else min(max(picks) // 2 * 2 + 2, card.channels[side])
    return Port(card, side, picks, width, latency or "low")
