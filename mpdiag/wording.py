"""Numbers, counts and paths, as every message and report gives them."""

from __future__ import annotations

import math


def number(value: float, digits: int = 4, *, written_out: float = 1e7) -> str:
    """As in "7.384", "65,504", "3.1e7", "NaN", "infinity"."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    if 10 ** (digits - 1) <= abs(value) < written_out:
        return f"{value:,.0f}"
    plain = f"{value + 0.0:.{digits}g}"
    if "e" in plain and digits == 4:  # the exponent is the news
        plain = f"{value:.3g}"
    digits_shown, _, exponent = plain.partition("e")
    return f"{digits_shown}e{int(exponent)}" if exponent else plain


def percent(share: float) -> str:
    """As in "9.8%" and "100%". What is nearly none or all gets a digit more: "99.97%"."""
    digits = 2 if round(share, 3) in (0, 1) else 1
    return f"{100 * share:.{digits}f}".rstrip("0").removesuffix(".") + "%"


def measured(value: float, metric: str, digits: int = 4) -> str:
    """A value of a metric. An accuracy is always a percentage."""
    is_share = metric == "accuracy" and 0 <= value <= 1
    return percent(value) if is_share else number(value, digits)


def plural(noun: str) -> str:
    return noun[:-1] + "ies" if noun.endswith("y") else noun + "s"


def counted(count: float, noun: str) -> str:
    """A count within a sentence: "one step", "two entries", "1,200 values"."""
    if count == 1:
        return f"one {noun}"
    amount = "two" if count == 2 else "three" if count == 3 else f"{count:,.12g}"
    return f"{amount} {plural(noun)}"


def all_values(count: int) -> str:
    return {1: "its only value", 2: "both values"}.get(count, f"all {count:,} values")


def shorten_path(path: str, width: int) -> str:
    """Paths differ at their ends, so the beginning is what goes."""
    return path if len(path) <= width else "…" + path[len(path) - width + 1 :]
