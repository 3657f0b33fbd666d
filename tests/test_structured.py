import gzip
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import run_of
from structured import EVENTS, columns, names, points, read, values

from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Column, Records
from mpdiag.parsing.structured import csv_file
from mpdiag.source.log import Log

CSV = "step,loss,val_loss\n1,2.5,\n2,nan,0.75\n1000,-inf,NA\n"


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.rstrip(),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r\r\n"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " ,    "),
        CSV.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        CSV.replace("1000", '"1,000"'),
        CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
        CSV.replace("2.5,", "2.5"),
        CSV.replace("2.5", "\"tensor(2.5, device='cuda:0')\"").replace("nan", "tensor(nan)"),
        CSV.replace("2.5", "np.float32(2.5)").replace("0.75", "[0.75]").replace("nan", "1.#QNAN"),
        CSV.replace("step", "Global Step"),
        "# " + CSV,
        CSV.encode("utf-16"),
        gzip.compress(CSV.encode()),
    ],
    ids=range(16),
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    records = read(text)
    assert points(records, "loss") == [(2, 1, 2.5), (3, 2, "nan"), (4, 1000, -math.inf)]
    assert points(records, "val_loss") == [(3, 2, 0.75)]
    assert (records.lines, records.markers, records.left_out) == (4, {"csv": 1}, [])


def test_titles_blank_rows_repeated_headers_and_totals_are_no_values():
    text = "My run,May,\n\nstep,loss,lr\n1,2,.1\n,,\n\nstep,loss,lr\n2,1,.1\nmean,1.5,.1\n"
    assert points(read(text), "loss") == [(4, 1, 2), (8, 2, 1)]


@pytest.mark.parametrize("appended", ["loss,step\n0.5,2\n", "step,acc,loss\n2,0.9,0.5\n"])
def test_an_appended_header_names_the_rows_below_it(appended):
    assert points(read("step,loss\n1,3\n" + appended), "loss") == [(2, 1, 3), (4, 2, 0.5)]


@pytest.mark.parametrize(
    ("last", "lr"),
    [("3.2", []), ("3.2e-", []), ("3.2e-0", []), ("", []), ("3.2e-05", [3.2e-5]), ("nan", ["nan"])],
)
def test_a_cell_cut_short_is_not_read(last, lr):
    records = read(f"step,loss,lr\n1,2.5,3.3e-05\n2,2.25,{last}")
    assert (values(records, "loss"), values(records, "lr")) == ([2.5, 2.25], [3.3e-5, *lr])


def test_quotes_keep_the_lines_right():
    text = 'step,note,loss\n1,"two\nlines",3\n2,"never closed,2\n3,fine,1\n'
    assert points(read(text), "loss") == [(2, 1, 3), (4, 2, 2), (5, 3, 1)]


def test_what_was_not_read_is_told():
    records = read("step,loss\n1,3\n2,#NUM!\n3,0.9,1\n4,2\n")
    assert values(records, "loss") == [3, 2]
    assert [sentence[-7:] for sentence in records.left_out] == ["line 3.", "line 4."]


def test_the_rest_of_a_torn_row_is_not_taken_for_a_row():
    records = read("step,a,loss\n1,5,3\n2,\x006,2\n3,7,1\n")
    assert points(records, "a") == [(2, 1, 5), (4, 3, 7)]
    assert records.left_out


def test_text_around_a_table_goes_to_the_text_reader():
    text = "# lr=0.1\nstep,loss\n1,3\n2,2\nRuntimeError: shape [3, 4] is invalid\n"
    seen = []
    records = read(text, lambda chunks: seen.extend(chunks) or Records())
    lines = [line.strip() for line in b"".join(seen).split(b"\n")]
    assert lines[:5] == [b"# lr=0.1", b"", b"", b"", b"RuntimeError: shape [3, 4] is invalid"]
    assert (values(records, "loss"), records.left_out) == ([3, 2], [])
    assert "line 5" in read(text).left_out[0]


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


def test_sparse_rows_and_the_evaluations_own_step():
    records = read(
        "epoch,lr-SGD,step,train_mae_step,val_loss_step\n,0.1,9,,\n0,,9,2,\n,,0,,3\n,,1,,4\n"
    )
    assert records.markers == {"lightning": 1}
    assert points(records, "lr-SGD", "epoch") == [(2, None, 0.1)]
    assert points(records, "train_mae_step") == [(3, 9, 2)]
    assert points(records, "val_loss_step") == [(4, None, 3), (5, None, 4)]


@pytest.mark.parametrize(
    ("header", "marker"),
    [
        ("epoch,acc,loss,val_acc,val_loss", "keras"),
        ("epoch,loss,acc,val_loss,val_acc", "csv"),
        ("epoch,train_loss,eval_loss,eval_top1,eval_top5", "timm"),
        ("  epoch,  train/box_loss,  val/box_loss,  lr/pg0,  lr/pg1", "ultralytics"),
    ],
)
def test_only_an_unmistakable_header_names_its_writer(header, marker):
    assert read(header + "\n1,2,3,4,5\n").markers == {marker: 1}


def test_caffe2_writes_minus_one_for_no_test_data():
    header = "time_spent,cumulative_time_spent,cumulative_input_count,epoch,loss,test_accuracy"
    run = run_of(f"# Namespace(gpus=1, lr=0.1)\n{header}\n9,9,64,0,7,-1\n9,18,128,1,6,0.5\n")
    accuracy = run.get("eval", "accuracy")
    assert (run.parser, run.get("train", "loss").value.tolist()) == ("caffe2", [7, 6])
    assert (accuracy.line.tolist(), accuracy.value.tolist()) == ([4], [0.5])


def test_runs_side_by_side_are_told_apart():
    runs = ("test lr=0.1", "b")
    header = [f'"{run} - train/loss{end}"' for run in runs for end in ("", "__MIN", "__MAX")]
    records = read(f'"Step",{",".join(header)}\n"1","3","0","9","4","0","9"\n"2","2","0","9",,,\n')
    assert names(records) == {"train/loss"}
    assert sorted(points(records, "train/loss", "lane")) == [(2, 1, 3), (2, 2, 4), (3, 1, 2)]


@pytest.mark.parametrize(
    ("name", "cells", "clock"),
    [
        ("Wall time", ("1700000000.5", "1700000002"), [1700000000.5, 1700000002]),
        ("timestamp", ("1700000000500", "1700000002000"), [1700000000.5, 1700000002]),
        ("timestamp", ("1970-01-01 00:01:00", "1970-01-01T00:01:02.5"), [60, 62.5]),
        ("time", ("8", "16.5"), [8, 16.5]),
        ("time", ("8", "8.1"), [None, None]),
    ],
)
def test_a_time_is_a_clock_unless_it_is_a_duration(name, cells, clock):
    records = read(f"{name},Step,Value\n{cells[0]},1,3\n{cells[1]},2,2\n")
    assert [time for _, time, _ in points(records, "Value", "time")] == clock
    assert (name in names(records)) == (clock[0] is None)


def test_percent_signs_and_rounded_zeros_are_passed_on():
    (block,) = read(",epoch,acc,lr,loss\n0,1/9,12.5%,0.0000,0.0\n").blocks
    assert block.form.columns == (Column("acc", percent=True), Column("lr"), Column("loss"))
    assert block.zero_below == {1: pytest.approx(5e-5)}
    assert block.counters["epoch"].tolist() == [1]


def test_a_phase_or_a_name_in_each_row():
    by_phase = read("epoch,phase,loss\n1,train,3\n1,val,4\n2,train,2\n")
    assert (values(by_phase, "train/loss"), values(by_phase, "val/loss")) == ([3, 2], [4])
    long = read("key,value,step\nloss,3,1\nlr,0.1,1\nloss,2,2\n")
    assert (points(long, "loss"), names(long)) == ([(2, 1, 3), (4, 2, 2)], {"loss", "lr"})


def test_one_column():
    assert values(read("loss\n3\n2.5\n"), "loss") == [3, 2.5]


def test_the_table_that_parse_writes():
    records = read(
        "path,run,line,time,step,epoch,rank,split,name,metric,value\n"
        "a.log,1,7,,10,,0,train,tel,loss,3\n"
        "a.log,1,8,,10,,,eval,Acc@5,top5,0.9\n"
        "a.log,2,9,,10,,0,train,tel,loss,nan\n"
        "b.log,2,1,,10,,0,train,tel,loss,1\n"
    )
    assert columns(records) == {Column("tel", "train", "loss"), Column("top5", "eval")}
    assert points(records, "tel", "rank") == [(2, 0, 3), (4, 0, "nan"), (5, 0, 1)]
    starts = [(note.event, note.position >> LINE_SHIFT) for note in records.notes]
    assert starts == [("start", 4), ("start", 5)]


LINES = ["3,0.5,", "4,,nan", "5,1", "", "step,loss,acc", "acc,step,loss", "oops", "6,1,2,3", ",,"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=12), st.sampled_from(["\n", "\r\n"]))
def test_batch_size_changes_nothing(lines, end):
    text = end.join(["step,loss,acc", "1,2,3", *lines, ""])
    whole = read(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_file, "LARGEST_BATCH", 1)
        patch.setattr(Log.chunks, "__defaults__", (5,))
        parts = read(text)
    for name in ("loss", "acc"):
        assert points(parts, name) == points(whole, name)
    assert (parts.lines, parts.left_out) == (whole.lines, whole.left_out)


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


def test_event_files_give_simple_values_and_scalar_tensors():
    records = read(b"".join(EVENTS))
    assert (records.markers, records.lines, names(records)) == ({"tensorboard": 1}, 6, {"loss"})
    assert points(records, "loss") == [(1, 1, 0), (4, 2, "nan"), (6, 3, 0.1)]
    assert [epoch for _, epoch, _ in points(records, "loss", "epoch")] == [0.5, None, None]
    assert points(records, "loss", "time")[0][1] == 1.7e9 + 1
    assert records.left_out == []


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (EVENTS[-1][:-9], "after record 5"),
        (b"\xff" * 40, "after record 5"),
        (EVENTS[-1][:-6] + b"\x7f" + EVENTS[-1][-5:], "wrong checksum"),
    ],
    ids=["cut", "garbage", "flipped"],
)
def test_a_damaged_event_file_gives_its_readable_part(last, cause):
    records = read(b"".join(EVENTS[:-1]) + last)
    assert values(records, "loss") == [0, "nan"]
    assert cause in records.left_out[0]


def test_an_event_file_with_no_scalars_is_refused():
    with pytest.raises(UnreadableLogError, match="no scalars"):
        read(EVENTS[4])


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


def test_reading_a_table_does_not_import_pandas(tmp_path):
    (path := tmp_path / "table").write_text(
        "date,phase,loss\n2024-01-01,val,0\n2024-01-02,val,5%\n"
    )
    script = (
        "import sys; from mpdiag.source.log import open_log\n"
        "from mpdiag.parsing.structured import read_structured\n"
        "with open_log(sys.argv[1]) as log: assert read_structured(log).blocks\n"
        "assert 'pandas' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


def test_a_history_may_wrap_each_value_in_a_list():
    assert values(read('{"loss": [[1.5], [1.4], [1.2]]}'), "loss") == [1.5, 1.4, 1.2]


@pytest.mark.parametrize("last", ["", '9,0.9,"0.1"\n'], ids=["plain", "quoted"])
def test_rows_may_be_short_or_end_in_empty_cells(last):
    rows = "1,0.1\n2,0.2,0.5\n3,0.3,,,\t\nsaved it\n4,0.4\r\r\n5,0.5,0.25,7\n6,nan\n"
    records = read(f"step,loss,val_loss\n{rows}{last}")
    assert points(records, "loss")[:5] == [
        (2, 1, 0.1),
        (3, 2, 0.2),
        (4, 3, 0.3),
        (6, 4, 0.4),
        (8, 6, "nan"),
    ]
    assert "not read: 1, the first on line 7" in records.left_out[0]


@pytest.mark.parametrize(
    "cell", ["{}%", "tensor({})", "\"tensor({}, device='cuda:0')\"", "np.float32({})", "[{}]"]
)
def test_wrapped_cells_are_read_alike_however_many(cell):
    losses = [0, 32, *range(10, 99), 0.5, -1.5e-7]
    rows = "".join(f"{step},{cell.format(loss)}\n" for step, loss in enumerate(losses))
    assert values(read(f"step,loss\n{rows}"), "loss") == losses
