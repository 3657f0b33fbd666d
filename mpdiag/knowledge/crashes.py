"""What a dying process's last words mean."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, eq=False)
class Signature:
    """One way to die. crashes.toml explains the fields."""

    pattern: str = ""
    title: str = ""
    died: str = "died with “{error}”"
    echo: int = 0
    restart: Literal["resume", "fix-first"] = "fix-first"
    numerical: bool = False
    whole_job: bool = False
    spoils: bool = False
    memory: bool = False
    harmless: bool = False
    causes: Sequence[str] = ()
    advice: Sequence[str] = ()

    def search(self, text: str) -> re.Match[str] | None:
        return re.search(self.pattern, text, re.IGNORECASE)


UNKNOWN = Signature()


@cache
def signatures() -> list[Signature]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return [Signature(**entry) for entry in table["signature"]]


@lru_cache(maxsize=1024)
def is_of(title: str, text: str) -> bool:
    """Whether an error has a signature of this title. Far quicker than `identify` where not."""
    return any(s.search(text) for s in _titled(title)) and identify(text)[0].title == title


@cache
def _titled(title: str) -> list[Signature]:
    return [signature for signature in signatures() if signature.title == title]


@lru_cache(maxsize=1024)  # every rank says the same
def identify(text: str) -> tuple[Signature, dict[str, str]]:
    """The signature of an error's text, with what its pattern captured."""
    for signature in signatures():
        if found := signature.search(text):
            return signature, found.groupdict("")
    return UNKNOWN, {}
