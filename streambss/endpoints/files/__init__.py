"""Files as inputs and outputs. `registry.py` names the formats, and each has a file in `formats/`."""
