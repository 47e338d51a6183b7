"""Undo an unknown distortion in a running signal, from the distorted signal alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from streambss.errors import SettingError, SignalError, StateError, StreambssError

if TYPE_CHECKING:
    from streambss.gaussianizer import Gaussianizer
    from streambss.inverse import Inverse
    from streambss.inverter import Inverter
    from streambss.numerics.curve import Curve
    from streambss.offline import Restorer, invert
    from streambss.status import Status

# Loaded on first use, so that `streambss --help` does not wait for numba.
_HOMES = {
    "Curve": "numerics.curve",
    "Gaussianizer": "gaussianizer",
    "Inverse": "inverse",
    "Inverter": "inverter",
    "Restorer": "offline",
    "Status": "status",
    "invert": "offline",
}

__all__ = [
    "Curve",
    "Gaussianizer",
    "Inverse",
    "Inverter",
    "Restorer",
    "SettingError",
    "SignalError",
    "StateError",
    "Status",
    "StreambssError",
    "invert",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streambss' has no attribute {name!r}")
    return getattr(import_module(f"streambss.{_HOMES[name]}"), name)
