"""Overdrive an amplifier with OFDM-like noise in GNU Radio, send it through streambss, and save both ends.

streambss run pull+tcp://127.0.0.1:5555 'push+tcp://127.0.0.1:5556?tags' --rate 1e6 --format cf32 --learner inline
python3 gnuradio_amplifier.py sent.cf32 restored.cf32 [TO FROM]

Nothing paces this flowgraph, so the signal waits for the learner.
Use the Python that has GNU Radio: it needs no streambss.
"""

import sys
import time

from gnuradio import analog, blocks, filter, gr, zeromq

FRAMES = 200_000

sent, restored, *addresses = sys.argv[1:]
to_node, from_node = addresses or ("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556")

graph = gr.top_block()
source = blocks.head(gr.sizeof_gr_complex, FRAMES)
band = filter.firdes.low_pass(1, 1, 0.12, 0.02, filter.window.WIN_BLACKMAN)
graph.connect(analog.noise_source_c(analog.GR_GAUSSIAN, 0.5, 1), filter.fir_filter_ccf(1, band), source)
graph.connect(source, blocks.file_sink(gr.sizeof_gr_complex, sent))

# The amplifier divides by 1 + (0.6 + 0.6j) |x|², which both compresses and turns.
amplifier = blocks.divide_cc()
graph.connect(source, amplifier)
graph.connect(
    source,
    blocks.complex_to_mag_squared(),
    blocks.float_to_complex(),
    blocks.multiply_const_cc(0.6 + 0.6j),
    blocks.add_const_cc(1),
    (amplifier, 1),
)
graph.connect(amplifier, zeromq.push_sink(gr.sizeof_gr_complex, 1, to_node, pass_tags=True))
recorder = blocks.file_sink(gr.sizeof_gr_complex, restored)
graph.connect(zeromq.pull_source(gr.sizeof_gr_complex, 1, from_node, pass_tags=True), recorder)

graph.start()
while recorder.nitems_read(0) < FRAMES:  # the wire has no end marker
    time.sleep(0.1)
graph.stop()
graph.wait()
