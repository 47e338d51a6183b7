"""The systems that streambss can undo. A new model is one file here and one line in `MODELS`."""

from pkgutil import resolve_name

from streambss.errors import SettingError
from streambss.learn.model import Model

MODELS = {
    "curve": "streambss.models.curve:SoundCurve",
    "wiener": "streambss.models.wiener:Wiener",
    "pnl": "streambss.models.pnl:Mixture",
}


def named(name: str) -> type[Model]:
    if name not in MODELS:
        raise SettingError(f"model must be one of {', '.join(MODELS)}, not {name!r}")
    model: type[Model] = resolve_name(MODELS[name])
    return model
