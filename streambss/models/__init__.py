"""The systems that streambss can undo. A new model is one file here and one line in `MODELS`."""

from pkgutil import resolve_name

from streambss.errors import SettingError
from streambss.learn.model import Model

MODELS = {
    "curve": "streambss.models.curve:SoundCurve",
    "wiener": "streambss.models.wiener:Wiener",
    "pnl": "streambss.models.pnl:Mixture",
}
IQ_MODELS = {"curve": "streambss.models.amplifier:Amplifier", "wiener": "streambss.models.symbols:Symbols"}


def named(name: str, iq: bool = False) -> type[Model]:
    if name not in MODELS:
        raise SettingError(f"model must be one of {', '.join(MODELS)}, not {name!r}")
    if iq and name not in IQ_MODELS:
        raise SettingError(f"the {name} model does not take complex (I/Q) samples")
    model: type[Model] = resolve_name((IQ_MODELS if iq else MODELS)[name])
    return model
