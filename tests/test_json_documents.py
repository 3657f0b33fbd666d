import io
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structured import STATE, names, points, read, values

import mpdiag
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.source.log import Log


def test_a_trainer_state_gives_each_value_its_own_line():
    records = read(json.dumps(STATE, indent=2))
    assert (records.markers, records.lines) == ({"huggingface": 1}, 23)
    assert points(records, "grad_norm") == [(7, 10, -math.inf)]
    assert points(records, "loss", "epoch") == [(8, 0.5, 2.5e-7)]
    assert points(records, "eval_loss") == [(13, 20, "nan")]
    assert "train_loss" not in names(records)
    assert [(note.position >> LINE_SHIFT, note.event, note.details) for note in records.notes] == [
        (9, "checkpoint", {"path": STATE["best_model_checkpoint"], "step": 10}),
        (19, "end", {}),
        (22, None, {"planned_steps": 20}),
    ]


def test_a_cut_document_gives_its_whole_records():
    text = json.dumps(STATE, indent=2)
    records = read(text[: text.index("eval_loss") + 4])
    assert names(records) == {"grad_norm", "loss"}
    assert "cut off" in records.left_out[0]


@pytest.mark.parametrize(
    "document",
    [
        [{"loss": 3, "val": {"loss": None}}, {"loss": "nan", "val": {"loss": "0.5"}}],
        {
            "config": {"betas": [0.9, 0.99]},
            "history": {"loss": [3, "NaN"], "val/loss": [None, 0.5]},
        },
        {"loss": {"0": 3, "1": math.nan}, "val": {"loss": {"0": None, "1": 0.5}}},
        {"epoch_1": {"loss": 3}, "epoch_2": {"loss": math.nan, "val/loss": 0.5}},
        {"steps": [{"loss": 3}, {"loss": math.nan}], "val": [{"loss": 0.5}]},
    ],
)
def test_histories_of_other_shapes(document):
    records = read(json.dumps(document))
    assert (records.markers, names(records)) == ({"json": 1}, {"loss", "val/loss"})
    assert (values(records, "loss"), values(records, "val/loss")) == ([3, "nan"], [0.5])


@pytest.mark.parametrize(
    ("text", "loss", "others"),
    [
        ('{"args": {"lr": 1}, "loss": [3, 2, 1e', [3, 2], set()),
        ('{"loss": [3, 2, 1], "val_loss": [4, 3', [3, 2, 1], set()),
        ('{"loss": [3, 2, 1], "val_loss": [4, 3, 2], "no', [3, 2, 1], {"val_loss"}),
        ('[{"loss": 3}, {"loss": 2}', [3, 2], set()),
        ('[{"loss": 3}, {"loss": 2}, {"acc": 1, "note": "a}', [3, 2], set()),
        ('{"1": {"loss": 3}, "2": {"loss": 2}, "3": {"loss": 1', [3, 2], set()),
    ],
)
def test_a_document_may_be_cut_anywhere(text, loss, others):
    records = read(text)
    assert (values(records, "loss"), names(records)) == (loss, {"loss", *others})


CELLS = st.sampled_from([0.25, -3e-9, 7, None, True, "1.5", "-inf", 'a,"]\\', [2, {"loss": 4}]])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(CELLS, max_size=8), st.sampled_from([None, 1]), st.integers(1, 40), st.booleans())
def test_a_document_reads_the_same_in_pieces_of_any_size(cells, indent, size, is_cut_off):
    rows = [{"step": step, "acc": cell, "loss": step / 8} for step, cell in enumerate([1, *cells])]
    text = json.dumps([*rows, {"step": 99, "loss": 12.5}], indent=indent)
    text = text[: text.rindex("2.5")] if is_cut_off else text
    whole = read(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Log.pieces, "__defaults__", (size,))
        parts = read(text)
    assert values(parts, "loss") == [row["loss"] for row in rows] + [12.5] * (not is_cut_off)
    assert points(parts, "acc") == points(whole, "acc")
    assert (parts.lines, parts.left_out) == (whole.lines, whole.left_out)


def test_lists_of_values_are_brought_side_by_side():
    records = read(json.dumps({"val_loss": [9, 8], "loss": [4, 3, 2, 1]}, indent=1))
    assert points(records, "val_loss") == [(8, None, 9), (10, None, 8)]


def test_a_history_may_wrap_each_value_in_a_list():
    assert values(read('{"loss": [[1.5], [1.4], [1.2]]}'), "loss") == [1.5, 1.4, 1.2]


def test_a_number_that_comes_twice_as_a_key_keeps_both_values():
    assert values(read('{"loss": {"0": 3, "1": 2, "0": 1}}'), "loss") == [3, 2, 1]


@pytest.mark.parametrize("size", [3, 17, 1000])
@pytest.mark.parametrize(
    "document",
    [
        {"note": {"0": "a,}", "1": "b"}, "loss": {"0": 3, "1": 2}, "acc": {"0": 0.25, "1": 0.5}},
        {"0": {"loss": 3, "acc": [0.25]}, "1": {"loss": 2, "acc": [0.5]}},
        {"42": {"loss": [3, 2], "acc": [0.25, 0.5]}},
        {"42": {"epoch_1": {"loss": 3, "acc": 0.25}, "epoch_2": {"loss": 2, "acc": 0.5}}},
        {"step 1": 7, "step 2": 8, "history": {"loss": [3, 2], "acc": [0.25, 0.5]}},
    ],
)
def test_numbered_keys_make_a_list(document, size, monkeypatch):
    monkeypatch.setattr(Log.pieces, "__defaults__", (size,))
    records = read(json.dumps(document, indent=1))
    assert (values(records, "loss"), values(records, "acc")) == ([3, 2], [0.25, 0.5])


def test_numbered_keys_within_a_record_or_over_lists_are_names():
    assert names(read('[{"acc": {"0": 0.5, "1": 0.25}}]')) == {"acc/0", "acc/1"}
    assert names(read('{"loss": {"1": [3, 2], "2": [4, 1]}}')) == {"loss/1", "loss/2"}


def test_a_document_that_is_cut_in_its_first_record_is_never_healthy():
    lines = ['[{"steps": [', *(f'{{"step": {n}, "loss": {1 / n}}},' for n in range(1, 30))]
    (log,) = mpdiag.analyze(io.StringIO("\n".join(lines))).logs
    assert (log.runs[0].verdict, "cut off" in log.left_out[0]) == ("inconclusive", True)


def test_a_later_list_of_rows_keeps_those_before_the_cut():
    text = '{"loss": [[1e9, 1, 3], [2e9, 2, 2]], "val_loss": [[1e9, 1, 4], [2e9, 2, 5], [3'
    assert values(read(text), "val_loss/Value") == [4, 5]
