"""Three short, clean recordings for the demo, the tests and the benchmarks. CREDITS says who made them."""

from pathlib import Path
from typing import Literal, get_args

import soundfile

from streambss.errors import SettingError
from streambss.numerics import Floats

Name = Literal["speech", "guitar", "drums"]
NAMES: tuple[Name, ...] = get_args(Name)


def load(name: Name) -> tuple[Floats, int]:
    """About 10 s of mono sound, and its rate."""
    if name not in NAMES:
        raise SettingError(f"a recording is one of {', '.join(NAMES)}, not {name!r}")
    samples, rate = soundfile.read(Path(__file__).with_name(f"{name}.flac"))
    return samples, rate
