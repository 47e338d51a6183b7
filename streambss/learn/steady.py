"""What no blind method can know is taken from the chain before, so that the output holds still: sign, delay and order.

So is the gain, within the slack that a model allows.
"""

import numpy as np

from streambss.numerics import Floats, Samples
from streambss.numerics.batch import Batch
from streambss.numerics.likeness import as_sdr, likeness
from streambss.stages.chain import Chain
from streambss.stages.equaliser import Equaliser
from streambss.stages.linear import Linear

COMPARED = 2048  # frames on which two chains are compared


def aligned(chain: Chain, reference: Chain, probe: Batch, ahead: int) -> Chain:
    """`chain`, with the output that is most like that of `reference` and looks no more than `ahead`."""
    if not (linear := chain.find(Linear)):
        return chain
    probe = probe.latest(COMPARED)
    return chain.using(linear.aligned(chain.apply(probe), reference.apply(probe), ahead))


def matching(y: Samples, before: Samples, slack: float) -> Floats:
    """The gains, within a factor of 1 + `slack` of 1, that make each channel of `y` as loud as it was `before`."""
    return np.asarray(np.clip(before.std(1, float) / (y.std(1, float) + 1e-300), 1 / (1 + slack), 1 + slack))


def difference(first: Chain, second: Chain, probe: Batch) -> float:
    """The share of an output's power by which two chains differ at the best gain, in their worst channel."""
    probe = probe.latest(COMPARED)
    return float(1 - np.diag(likeness(first.apply(probe), second.apply(probe))).min())


def distortion_db(chain: Chain, survey: Batch) -> tuple[float, ...]:
    """The SDR of each channel of the input, against the output that it is most like."""
    timeless = Chain(tuple(stage for stage in chain.stages if not stage.is_local))  # a survey's frames lie far apart
    heard = (chain.find(Equaliser) or Equaliser()).apply(survey.samples, survey)
    return tuple(map(float, as_sdr(likeness(heard, timeless.apply(survey)).max(1))))
