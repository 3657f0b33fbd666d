"""Work that several rules ask for, done once for each run."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from mpdiag.runs.model import Run

P = ParamSpec("P")
T = TypeVar("T")


def per_run(ask: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    """Keep the answers with the run, which must not change while it is judged."""
    defaults = [p.default for p in inspect.signature(ask).parameters.values()][1:]
    quiet = np.errstate(all="ignore")(ask)

    @wraps(ask)
    def remembered(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (ask.__qualname__, *args, *defaults[len(args) :], *kwargs.items())
        if key not in run.answers:
            run.answers[key] = quiet(run, *args, **kwargs)
        answer: T = run.answers[key]
        return answer

    return remembered
