import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambss.endpoints.backlog import Backlog, Playout
from streambss.endpoints.losses import Losses


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 50), st.lists(st.none() | st.integers(0, 80)))
def test_every_frame_is_delivered_in_order_or_counted_and_none_waits_behind_more_than_the_limit(limit, steps):
    losses, taken = Losses(), []
    backlog = Backlog(limit, losses)
    for number, frames in enumerate(steps):
        if frames is None:
            taken += filter(None, [backlog.get()])
        else:
            backlog.put((number, frames), frames)
            assert backlog.frames - frames <= limit
    assert taken == sorted(taken)
    assert sum(frames for _, frames in taken) + backlog.frames + losses.dropped_frames == sum(filter(None, steps))


@pytest.mark.parametrize("ppm", [200, -200])
def test_delay_stays_bounded_over_an_hour_on_two_clocks(ppm):
    """Each sample holds the time at which it arrived, on the card's clock, so its delay can be read off the output."""
    rate, message, block, limit = 8000, 160, 128, 2000
    losses, out = Losses(), np.empty((block, 1))
    playout, sent, delays = Playout(limit, 1, losses), 0, []
    for now in range(1, 3600 * rate, block):
        while sent <= now * (1 + ppm / 1e6):
            playout.backlog.put(np.full((message, 1), float(now)), message)
            sent += message
        playout.fill(out)
        if out[0, 0]:
            delays.append(now - out[0, 0])
    assert max(delays) <= limit + 2 * message
    lost, other = (losses.dropped_frames, losses.late_frames)[:: np.sign(ppm)]
    assert other == 0
    assert lost == pytest.approx(3600 * rate * 200e-6, abs=limit)


def test_a_burst_at_the_start_is_not_held_past_the_backlog():
    playout, out = Playout(100, 1, Losses()), np.empty((101, 1))
    for value in range(1, 12):
        playout.backlog.put(np.full((10, 1), value), 10)
    playout.fill(out)
    assert out[-1, 0] == 11
