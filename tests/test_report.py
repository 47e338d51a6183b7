import base64
import io
import pickle
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from streambss import Inverter, Restorer, invert, recordings, simulate
from streambss.inverse import Inverse
from streambss.report import Report, figures
from streambss.report.trace import Trace
from streambss.score import sdr


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for name, attributes in self.tags if name == wanted]

    def sounds(self):
        return [soundfile.read(io.BytesIO(base64.b64decode(a["src"].split(",")[1])))[0] for a in self.all("audio")]


def reported(x, rate, model="curve", title="take.wav", counters=None):
    channels = x.shape[1] if x.ndim > 1 else 1
    restorer, report = Restorer(model, rate=rate, channels=channels), Report(rate, channels)
    restorer.learn([x])
    report.add_input(x)
    for block in restorer.render([x]):
        report.add_output(block)
    return Page(report.html(restorer, title=title, counters=counters or {})), restorer


def test_the_page_holds_the_verdict_the_pictures_and_the_counters_and_needs_no_other_file():
    speech, rate = recordings.load("speech")
    page, restorer = reported(simulate.saturate(speech), rate, counters={"dropped frames": 12_345})
    assert f"Restored: {restorer.status.reason.rstrip('.')}." in page.text
    assert "dropped frames12,345" in page.text
    assert len(page.all("img")) == 5
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert len(links) == 8
    assert all(link.startswith("data:") for link in links)


def test_the_excerpts_are_one_loud_passage_at_one_level_though_the_output_trails():
    rate, rng = 8000, np.random.default_rng(0)
    x, y = rng.normal(size=(2, 30 * rate)) * np.where(np.arange(30 * rate) // (4 * rate) == 3, 1, 0.01)
    report = Report(rate, 1)
    for at in range(0, len(x) + 1000, 777):
        report.add_input(x[at : at + 777])
        report.add_output(0.1 * y[max(0, at - 100) : at + 677])
    before, after = Page(report.html(Inverter(rate=rate), title="", counters={})).sounds()
    loud = slice(3 * len(before), 4 * len(before))
    assert min(sdr(x[loud], before), sdr(y[loud], after)) > 60
    assert before.std() == pytest.approx(after.std(), rel=0.01)


def test_names_stay_text():
    name = '</title><script>alert("$x^$")</script>&amp; é'
    page, _ = reported(np.zeros(100), 8000, title=f"{name}\udcff", counters={name: name})
    assert not page.all("script")
    assert page.text.count(name) == 4
    assert "\\udcff" in page.text


def test_memory_stays_flat_and_the_outline_keeps_every_peak():
    trace, block = Trace(8000, 1), np.zeros(100_000)
    sizes = []
    for number in range(200):
        block[0] = number
        trace.add(block)
        sizes.append(len(pickle.dumps(trace)))
    assert max(sizes) < 1.01 * sizes[0]
    starts, _, highs = trace.outline()
    columns = np.searchsorted(starts, np.arange(200) * len(block), "right") - 1
    np.testing.assert_array_equal(highs[columns, 0], np.arange(200))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "rate", "pictures", "sounds"),
    [
        (np.zeros(0), 48_000, 0, 0),
        (np.ones(1, np.int16), 48_000, 1, 2),
        (np.r_[np.nan, np.inf, 1e300, np.sin(np.arange(5000))], 10, 2, 0),
        (simulate.source("gaussian", (500, 6)), 48_000, 8, 8),
    ],
    ids=["empty", "one sample", "faults in a sensor", "six channels"],
)
def test_odd_signals_still_get_a_page(x, rate, pictures, sounds):
    page, _ = reported(x, rate)
    assert sum("before and after" in image["alt"] for image in page.all("img")) == pictures
    assert len(page.sounds()) == sounds


@pytest.mark.parametrize(
    ("model", "x"),
    [
        ("wiener", simulate.wiener(simulate.source("uniform", 4000))),
        ("pnl", simulate.mixture(simulate.source("two-laplace", (4000, 2)))),
    ],
    ids=["wiener", "pnl"],
)
def test_a_filter_or_a_matrix_is_drawn(model, x):
    page, _ = reported(x, 8000, model)
    assert page.all("img")[1]["alt"] == "The learned system and its inverse"


def test_a_filter_after_the_damage_is_drawn_with_its_corner():
    equaliser = (2, np.tan(np.pi * 80 / 48_000), 1e-5)
    figure = figures.learned([Inverse(rails=(-0.5, 0.5), equaliser=equaliser)], None, [np.array([-1, 1])], 48_000)
    hertz, decibels = figure.axes[2].lines[0].get_data()
    assert np.interp([40, 80, 2000], hertz, decibels) == pytest.approx([-12.3, -3, 0], abs=0.1)


@pytest.mark.parametrize("causal", [False, True])
def test_what_was_changed_can_be_played_alone_whatever_the_gain(causal):
    speech, rate = recordings.load("speech")
    x = simulate.clip(speech[: 3 * rate])
    if causal:
        inverter, unbounded, report = Inverter(rate=rate), Inverter(rate=rate, ceiling=np.inf), Report(rate, 1)
        y, free = (np.r_[each.process(x), each.flush()][each.latency :] for each in (inverter, unbounded))
        report.add_input(x)
        report.add_output(y)
        page, engine = Page(report.html(inverter, title="", counters={})), inverter
    else:
        (page, engine), free = reported(x, rate), invert(x, rate=rate, ceiling=np.inf)
    assert engine.status.lowest_gain < 1 and "timeline" in page.all("img")[0]["alt"]
    assert sdr(free - x, page.sounds()[2]) > (15 if causal else 60)
