"""Saturate a recording in GNU Radio, send it through streambss, and save what comes back.

streambss run pull+tcp://127.0.0.1:5555 'push+tcp://127.0.0.1:5556?tags' --rate 16000 --format f32
python3 gnuradio_flowgraph.py clean.wav restored.wav [TO FROM]

The recording is mono, at the node's rate. Use the Python that has GNU Radio: it needs no streambss.
"""

import sys
import time
import wave

from gnuradio import blocks, gr, zeromq

clean, restored, *addresses = sys.argv[1:]
to_node, from_node = addresses or ("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556")
with wave.open(clean) as file:
    rate, frames = file.getframerate(), file.getnframes()

# The items are floats, so the node needs --format f32: nothing on the wire says so.
graph = gr.top_block()
graph.connect(
    blocks.wavfile_source(clean),
    blocks.multiply_const_ff(10),
    blocks.transcendental("tanh"),
    zeromq.push_sink(gr.sizeof_float, 1, to_node, pass_tags=True),
)
recorder = blocks.wavfile_sink(restored, 1, rate, blocks.FORMAT_WAV, blocks.FORMAT_FLOAT)
graph.connect(zeromq.pull_source(gr.sizeof_float, 1, from_node, pass_tags=True), recorder)

graph.start()
while recorder.nitems_read(0) < frames:  # the wire has no end marker
    time.sleep(0.1)
graph.stop()
graph.wait()
