"""pandas objects as samples, and back. pandas is loaded only if the caller has loaded it."""

import sys
from collections.abc import Callable
from typing import TypeIs

import numpy as np
lazy import pandas as pd

from streambss.columns import Strays, Trends, names_time, without
from streambss.errors import SignalError
from streambss.numerics import Samples

type Table = pd.Series | pd.DataFrame


def is_table(samples: object) -> TypeIs[Table]:
    return "pandas" in sys.modules and isinstance(samples, pd.Series | pd.DataFrame)


def restored(table: Table, restore: Callable[[Samples], Samples]) -> Table:
    """A copy of `table` whose signals have passed `restore`, and whose gaps are still gaps."""
    if isinstance(table, pd.Series):
        series = _restored(table.to_frame(), [0], restore).iloc[:, 0]
        series.name = table.name
        return series
    return _restored(table, _signals(table), restore)


def _signals(frame: pd.DataFrame) -> list[int]:
    numeric = [
        at
        for at, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind in "cfiu" and not names_time(str(name))
    ]
    if not numeric:
        raise SignalError("the DataFrame has no column of numbers, other than times")
    trends = Trends(len(numeric))
    trends.add(_readings(_samples(frame.iloc[:, numeric])).real)
    return [numeric[at] for at in trends.signals(range(len(numeric)))]


def _samples(frame: pd.DataFrame) -> Samples:
    for dtype in frame.dtypes:
        if dtype.kind not in "cfiu":
            raise SignalError(f"samples must be numbers, not {dtype}")
    iq = [dtype.kind == "c" for dtype in frame.dtypes]
    if any(iq) != all(iq):
        raise SignalError("the DataFrame has both real and complex columns: select one kind")
    return frame.to_numpy(complex if any(iq) else float, na_value=np.nan)


def _readings(samples: Samples) -> Samples:
    """With gaps for sentinels, of which I/Q has none."""
    if np.iscomplexobj(samples):
        return samples
    strays = Strays(samples.shape[1])
    strays.add(samples)
    return without(strays.found(), samples)


def _restored(frame: pd.DataFrame, columns: list[int], restore: Callable[[Samples], Samples]) -> pd.DataFrame:
    before, result = _samples(frame.iloc[:, columns]), frame.copy()
    readings = _readings(before)
    after = np.where(np.isfinite(readings), restore(readings), before)
    for column, values in zip(columns, after.T, strict=True):
        dtype = frame.dtypes.iloc[column]
        if dtype.kind in "iu":
            dtype = float if isinstance(dtype, np.dtype) else "Float64"  # the second keeps pd.NA
        result.isetitem(column, pd.Series(values).astype(dtype).array)
    return result
