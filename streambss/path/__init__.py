"""The signal path: it applies a chain, compiled, without the GIL and at a bounded cost per sample.

guard ▶ the chain's stages ▶ fade ▶ rebuild clipped samples ▶ level
"""
