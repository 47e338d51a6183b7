"""A node between zeromq_sender.py and zeromq_receiver.py. Start the three in any order.

python zeromq_node.py [FROM TO]

It is `streambss run pull+FROM push+TO --rate 16000 --format f32 --duration 10`.
"""

import sys

from streambss.runner import Plan, Runner

inward, outward = sys.argv[1:] or ("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556")
stats = Runner(f"pull+{inward}", f"push+{outward}", Plan(rate=16_000, format="f32", duration=10)).run()
print(f"{stats.status.state}: {stats.status.reason}")
