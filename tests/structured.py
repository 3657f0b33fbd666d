"""Reads small tables, documents and event files that tests write inline."""

import io
import math
import struct

from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.structured import read_structured
from mpdiag.source.log import open_log


def read(data, read_text=None):
    with open_log(io.BytesIO(data.encode() if isinstance(data, str) else data)) as log:
        return read_structured(log, read_text)


def points(records, name, counter="step"):
    """The line, counter and value of each point of a series. NaN is "nan", so that it compares."""
    found = []
    for block in records.blocks:
        for column, values in zip(block.form.columns, block.values, strict=True):
            if column.name == name:
                counts = block.counters.get(counter, [None] * len(values))
                found += zip(block.position.tolist(), counts, values, strict=True)
    found.sort(key=lambda point: point[0])
    return [(at >> LINE_SHIFT, n, "nan" if math.isnan(v) else v) for at, n, v in found]


def values(records, name):
    return [value for _, _, value in points(records, name)]


def columns(records):
    return {column for block in records.blocks for column in block.form.columns}


def names(records):
    return {column.name for column in columns(records)}


def checked(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def nested(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def event(step, tag, payload):
    if not isinstance(payload, bytes):
        payload = b"\x15" + struct.pack("<f", payload)
    summary = nested(5, nested(1, nested(1, tag.encode()) + payload))
    data = b"\x09" + struct.pack("<d", 1.7e9 + step) + bytes([0x10, step]) + summary
    return checked(struct.pack("<Q", len(data))) + checked(data)


EVENTS = [
    event(1, "loss", 0.0),
    event(1, "epoch", 0.5),
    event(64, "loss vs samples", 0.0),
    event(2, "loss", nested(8, b"\x08\x01" + nested(4, struct.pack("<f", math.nan)))),
    event(2, "notes", nested(8, b"\x08\x07" + nested(8, b"text"))),
    event(3, "loss", nested(8, b"\x08\x02" + nested(6, struct.pack("<d", 0.1)))),
]


CSV = "step,loss,val_loss\n1,2.5,\n2,nan,0.75\n1000,-inf,NA\n"

STATE = {
    "best_model_checkpoint": 'out "1"\\/checkpoint-10',
    "done": True,
    "log_history": [
        {"epoch": 0.5, "grad_norm": -math.inf, "loss": 2.5e-7, "step": 10},
        {"epoch": 1.0, "eval_loss": math.nan, "step": 20},
        {"step": 20, "train_loss": 1.5, "train_runtime": 9.0},
    ],
    "max_steps": 20,
}
