"""Mends time stamps by what only their sequence shows: a missing date, or its order."""

from __future__ import annotations

import numpy as np

from mpdiag.parsing.arrays import Floats, lengths

_DAY = 86400
_SHORTEST_MONTH = 28 * _DAY


def continuous(time: Floats) -> Floats:
    """The same moments, with no false leap at midnight or at the new year."""
    return _past_midnight(time) if np.fmin.reduce(time) < 366 * _DAY else _in_date_order(time)


def _past_midnight(time: Floats) -> Floats:
    """A stamp with no date begins again each night, and one with no year each January."""
    period = _DAY if np.fmax.reduce(time) < _DAY else 365 * _DAY
    turns = time[1:] - time[:-1] < -period / 2
    if not turns.any():
        return time
    days = lengths(np.flatnonzero(turns) + 1, len(time))
    mended = np.repeat(np.arange(len(days), dtype=np.float64) * period, days)
    mended += time
    return mended


def _in_date_order(time: Floats) -> Floats:
    """`04/03/2024` is read month first. If a month then passes overnight, the day was first."""
    if not np.ptp(time) > _SHORTEST_MONTH - _DAY:
        return time
    days = (time // _DAY).astype("datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    day, month = (days - months).astype(np.int64), (months - years).astype(np.int64)
    swapped = years + day.astype("timedelta64[M]") + month.astype("timedelta64[D]")
    mended = np.where(day < 12, swapped.astype(np.float64) * _DAY + time % _DAY, time)
    is_better = np.abs(np.diff(mended)).max() < _DAY < np.abs(np.diff(time)).max()
    return mended if is_better else time
