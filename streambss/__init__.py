"""Undo an unknown distortion in a running signal, from the distorted signal alone."""

from streambss.errors import SettingError, SignalError, StateError, StreambssError

# So that `streambss --help` does not wait for numba.
lazy from streambss.gaussianizer import Gaussianizer
lazy from streambss.inverse import Inverse
lazy from streambss.inverter import Inverter
lazy from streambss.numerics.curve import Curve
lazy from streambss.offline import Restorer, invert
lazy from streambss.status import Damage, Status

__all__ = [
    "Curve",
    "Damage",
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
