import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structured import CSV, EVENTS, STATE, read

from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.records import Records


@pytest.mark.parametrize(
    "text",
    [
        "epoch 1, loss 0.5, acc 0.9\nepoch 2, loss 0.4, acc 0.9\n",
        "Train\tloss\tvalue\nstep:\t1\tloss:\t0.5\nstep:\t2\tloss:\t0.4\n",
        "Loading data, please wait\nloss, 0.5\nbuilding\nthe\nmodel\n",
        "class\tcount\n0\t500\n" + "step 1 loss 2\n" * 9,
        "fit()\nepoch\tloss\n1\t0.5\nKeyboardInterrupt\n",
        '{"step": 1, "loss": 2.5}\n{"step": 2, "loss": 2}\n',
        '{"step": 1, "loss": 2.5}\n',
        '{"lr": 0.1, "betas": [0.9, 0.99]}\n',
        '{\n "loss": [1, 2]\n}\nstep 1 loss 2\n',
        '{"cells": [{"cell_type": "code", "execution_count": 1, "loss": 1}]}',
        "[[1, 2], [3, 4]] is the batch\n",
    ],
)
def test_ordinary_text_is_left_to_the_text_engine(text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "nested too deeply"),
        ('{"loss": [1, ' + "9" * 100_000 + "]}", "100,000 digits"),
        (json.dumps([{f"m{i}": 1} for i in range(6000)]), "5,000 series"),
        (",".join(f"metric{i}" for i in range(20_000)) + "\n" + "1," * 19_999 + "1\n", "series"),
    ],
    ids=["deep", "digits", "names", "columns"],
)
def test_input_past_a_limit_is_refused(text, cause):
    with pytest.raises(UnreadableLogError, match=cause):
        read(text)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from([CSV.encode(), json.dumps(STATE).encode(), b"".join(EVENTS)]),
    st.lists(st.tuples(st.integers(0, 300), st.sampled_from(b'",;\n\r\0{}[]\\-e9x\xff'))),
    st.integers(1, 400),
)
def test_damage_never_gives_a_traceback_or_a_ragged_block(sound, changes, length):
    data = bytearray(sound)
    for at, byte in changes[:4]:
        data[at % len(data)] = byte
    try:
        records = read(bytes(data[:length])) or Records()
    except UnreadableLogError:
        return
    for block in records.blocks:
        lengths = {len(column) for column in (*block.values, *block.counters.values())}
        assert lengths == {len(block.position)}
