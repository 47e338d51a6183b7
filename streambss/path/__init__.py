"""The signal path: it applies an `Inverse`, compiled, without the GIL and at a bounded cost per sample.

guard ▶ undo AC coupling ▶ curve ▶ filter or matrix ▶ fade ▶ rebuild clipped samples ▶ level
"""
