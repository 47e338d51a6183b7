"""Run by GNU Radio's Python: sends in.npy with tags of every type, and saves what comes back."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pmt
from gnuradio import blocks, gr, zeromq

ipc, kind, tags_out, tags_back = sys.argv[1], sys.argv[2], sys.argv[3] == "True", sys.argv[4] == "True"
samples = np.load("in.npy")
frames, channels = samples.shape
values = [pmt.PMT_T, pmt.PMT_NIL, pmt.intern("é"), pmt.from_long(-5), pmt.from_long(1 << 40), pmt.from_uint64(7)]
values += [pmt.from_double(0.5), pmt.from_complex(1j), pmt.cons(pmt.PMT_F, pmt.PMT_T), pmt.make_vector(2, pmt.PMT_T)]
values += [pmt.to_pmt(value) for value in ((1, 0.25), {"a": 1, "b": {"c": 2}})]
for element in ("u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64", "f32", "f64", "c32", "c64"):
    values.append(getattr(pmt, f"make_{element}vector")(3, 1))
tags = [gr.python_to_tag((500 * at + 1, pmt.intern(f"k{at}"), value, pmt.PMT_F)) for at, value in enumerate(values)]

graph, layout = gr.top_block(), (gr.sizeof_float, channels)
if kind == "push":
    sender = zeromq.push_sink(*layout, f"{ipc}/in", 100, tags_out)
    receiver = zeromq.pull_source(*layout, f"{ipc}/out", 100, tags_back)
else:
    sender = zeromq.pub_sink(*layout, f"{ipc}/in", 100, tags_out, -1, "raw")
    receiver = zeromq.sub_source(*layout, f"{ipc}/out", 100, tags_back, -1, "restored")
    time.sleep(0.5)  # for the subscription to arrive
kept = blocks.vector_sink_f(channels)
graph.connect(blocks.vector_source_f(samples.ravel().tolist(), False, channels, tags), sender)
graph.connect(receiver, kept)
graph.start()
while kept.nitems_read(0) < frames:
    time.sleep(0.01)
graph.stop()
graph.wait()

np.save("back.npy", np.reshape(kept.data(), (-1, channels)))
listed = [
    [[tag.offset, str(tag.key), pmt.serialize_str(tag.value).hex()] for tag in each] for each in (tags, kept.tags())
]
Path("tags.json").write_text(json.dumps(listed))
