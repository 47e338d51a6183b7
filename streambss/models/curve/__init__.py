"""The `curve` model: e = f(x), for any source with structure in time."""

from streambss.models.curve.model import CurveModel

__all__ = ["CurveModel"]
