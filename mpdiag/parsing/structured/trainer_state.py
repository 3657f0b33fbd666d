"""What Hugging Face's trainer_state.json tells beside its values."""

from __future__ import annotations

import re
from typing import Any

from mpdiag.parsing.records import LARGEST_COUNT, Note
from mpdiag.parsing.structured.json_document import Document
from mpdiag.parsing.structured.json_rows import Rows

_FACTS = {
    "max_steps": "planned_steps",
    "num_train_epochs": "planned_epochs",
    "train_batch_size": "batch_size",
}


def is_state(root: Any) -> bool:
    return isinstance(root, dict) and isinstance(root.get("log_history"), Rows)


def read(document: Document) -> tuple[Rows, list[Note]]:
    """The records of the training's course, and the notes."""
    state = document.root
    records = state["log_history"].changed(lambda item: item if type(item) is dict else {})
    # The closing record's `train_loss` is the whole run's mean, no point of the curve.
    closing = records.cells(lambda record: record.get("train_runtime")).indices
    notes = [Note(position, "end", {}) for position in document.position[closing].tolist()]
    history = records.changed(lambda r: {} if type(r.get("train_runtime")) is int else r)
    for key, fact in _FACTS.items():
        if type(index := state.get(key)) is int and 0 < document.value[index] < LARGEST_COUNT:
            details = {fact: int(document.value[index])}
            notes.append(Note(int(document.position[index]), None, dict(details)))
    if checkpoint := _best_checkpoint(document, history):
        notes.append(checkpoint)
    return history, sorted(notes, key=lambda note: note.position)


def _best_checkpoint(document: Document, history: Rows) -> Note | None:
    """It is named above the history, but belongs after the last record of its step."""
    path = document.root.get("best_model_checkpoint")
    if not (isinstance(path, str) and (named := re.search(r"checkpoint-(\d{1,15})/?$", path))):
        return None
    step = int(named[1])
    steps = history.cells(lambda record: record.get("step")).indices
    before = steps[document.value[steps] <= step]
    if not len(before):
        return None
    return Note(int(document.position[before[-1]]), "checkpoint", {"path": path, "step": step})
