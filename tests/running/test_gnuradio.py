import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from streambss.runner import Plan, Runner

from .tools import RATE, gnuradio_python, noise, running


@pytest.mark.parametrize(
    ("kind", "tags_out", "tags_back"),
    [("push", False, False), ("push", True, True), ("push", True, False), ("pub", True, True), ("pub", False, True)],
)
def test_a_flowgraph_gets_its_samples_back_with_its_tags_on_them(ipc, kind, tags_out, tags_back):
    python, samples = gnuradio_python(), noise(RATE, 2)
    np.save("in.npy", samples)
    ends = (
        [f"pull+{ipc}/in?", f"push+{ipc}/out?"]
        if kind == "push"
        else [f"sub+{ipc}/in?topic=raw", f"pub+{ipc}/out?topic=restored"]
    )
    plan = Plan(rate=RATE, format="f32", channels=2, bypass=True, backlog_ms=5000)
    runner = Runner(ends[0], ends[1] + "&tags" * tags_back, plan)
    with running(runner):
        words = [python, Path(__file__).with_name("flowgraph.py"), ipc, kind, str(tags_out), str(tags_back)]
        subprocess.run(words, check=True, timeout=20)
    late = runner.engine.latency
    np.testing.assert_array_equal(np.load("back.npy")[late:], samples[: RATE - late])
    sent, received = json.loads(Path("tags.json").read_text())
    assert received == ([[offset + late, *rest] for offset, *rest in sent] if tags_out and tags_back else [])
