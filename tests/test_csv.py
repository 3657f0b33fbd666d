import gzip
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import run_of
from structured import CSV, columns, names, points, read, values

from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Column, Records
from mpdiag.parsing.structured import csv_file
from mpdiag.source.log import Log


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
