"""`streambss demo`: distort known signals, restore them blindly, and score the results against the truth."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from streambss import recordings, simulate
from streambss.command.output import printable
from streambss.endpoints.bare import explained
from streambss.endpoints.files.sink import write_whole
from streambss.errors import SettingError
from streambss.numerics import Floats, Numbers
from streambss.offline import Restorer
from streambss.report import Report
from streambss.score import sdr
from streambss.settings import UPDATES, Options

PAPER_FRAMES, PAPER_RATE = 20_000, 8_000
RADIO_FRAMES, RADIO_RATE = 50_000, 20_000_000
MAX_DELAY = 32  # which no blind inverse of a filter can know
NOTICE = "made-by-streambss-demo.txt"
VERSIONS = ("1-original", "2-distorted", "3-restored")


@dataclass(frozen=True)
class Case:
    title: str
    truth: Numbers
    distorted: Numbers
    rate: int
    model: str = "curve"
    options: Options = field(default_factory=Options)
    stem: str | None = None
    """Names its files. A case that is only noise to the ear has none."""


def cases() -> Iterator[Case]:
    speech, rate = recordings.load("speech")
    guitar, guitar_rate = recordings.load("guitar")
    yield Case("Speech, saturated", speech, simulate.saturate(speech, 8), rate, stem="speech")
    yield Case("Guitar, clipped", guitar, simulate.clip(guitar, 10), guitar_rate, stem="guitar")
    coded = simulate.mp3(simulate.clip(speech, 10) / 2, rate)
    yield Case("Speech, clipped and then an MP3", speech, coded, rate, stem="mp3")

    sent = simulate.ofdm(RADIO_FRAMES)
    yield Case(
        "OFDM, through an amplifier", sent, simulate.noisy(simulate.amplify(sent, 3), 55), RADIO_RATE, stem="amplifier"
    )

    noise = simulate.source("uniform", PAPER_FRAMES)
    for update in UPDATES:
        title = f"The papers' Wiener system, update={update}"
        yield Case(title, noise, simulate.wiener(noise), PAPER_RATE, "wiener", Options(update=update))
    noises = simulate.source("two-laplace", (PAPER_FRAMES, 2))
    yield Case("The papers' mixture", noises, simulate.mixture(noises), PAPER_RATE, "pnl")

    guitar = signal.resample_poly(guitar, rate, guitar_rate)[: len(speech)]
    sounds = np.stack([speech[: len(guitar)] / speech.std(), guitar / guitar.std()], axis=1)
    mixed = simulate.mixture(sounds, curve=lambda v: simulate.saturate(v, 10))
    yield Case("Speech and guitar, mixed and saturated", sounds, mixed, rate, "pnl", stem="mixture")


def demo(folder: Path) -> None:
    """Print the scores, and leave sounds and reports in `folder`."""
    _claim(folder)
    print(f"{'Signal-to-distortion ratio in dB':<42}{'model':<8}{'before':>7}{'after':>7}", flush=True)
    for case in cases():
        restorer = Restorer(case.model, rate=case.rate, channels=case.distorted[0].size, **case.options)
        restorer.learn([case.distorted])
        restored = np.concatenate([*restorer.render([case.distorted])]).reshape(case.distorted.shape)
        before, after = (sdr(case.truth, x, MAX_DELAY * (case.model == "wiener")) for x in (case.distorted, restored))
        if case.stem:
            _keep(folder, case, restored, restorer, {"SDR before": f"{before:.1f} dB", "SDR after": f"{after:.1f} dB"})
        print(f"{case.title:<42}{case.model:<8}{before:>7.1f}{after:>7.1f}", flush=True)
    print(printable(f"The sounds are in {folder}. To see and hear them, open {folder / 'speech.html'}"))


def _claim(folder: Path) -> None:
    """The demo replaces its own files, so it keeps out of a folder that holds anybody else's."""
    with explained(f"write to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / NOTICE).exists():
            raise SettingError(f"{folder} holds other files: give the demo a new or an empty folder")
        credits_ = Path(recordings.__file__).with_name("CREDITS").read_text("utf-8")
    write_whole(folder / NOTICE, f"`streambss demo` replaces the files here each time. Its sources:\n\n{credits_}")


def _keep(folder: Path, case: Case, restored: Floats, restorer: Restorer, scores: dict[str, str]) -> None:
    """Write the three versions of a sound at one RMS level, so that they compare fairly, and the report."""
    versions = [x / x.std(0) for x in (case.truth, case.distorted, restored)]
    gain = 0.9 / max(np.abs(x).max() for x in versions)
    for name, samples in () if restorer.settings.iq else zip(VERSIONS, versions, strict=True):
        path = folder / f"{case.stem}-{name}.wav"
        with explained(f"write {path}"):
            soundfile.write(path, gain * samples, case.rate, "PCM_16")
    report = Report(case.rate, restorer.settings.channels, restorer.settings.iq)
    report.add_input(case.distorted)
    report.add_output(restored)
    write_whole(folder / f"{case.stem}.html", report.html(restorer, title=case.title, counters=scores))
