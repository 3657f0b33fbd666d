import math

import pytest
from reading import PARSER, run_of, runs_of, steps, values

from mpdiag.errors import UnreadableLogError
from mpdiag.options import Options
from mpdiag.parsing.names import counter_of, meaning_of
from mpdiag.parsing.parser import Parser

LOSSES = [2.5, 1.75, 1.25]


LAYOUTS = [
    "step {n} loss {x}",
    "step={n} loss={x} lr=0.01",
    "Step: {n} | Loss: {x}",
    "iter {n}/900, training loss = {x}",
    "{{'step': {n}, 'loss': {x}}}",
    '{{"global_step": {n}, "train/loss": "{x}"}}',
    "step {n}: loss tensor({x}, device='cuda:0', grad_fn=<MeanBackward0>)",
    "step {n} {{'loss': np.float32({x})}}",
    "step {n} loss tf.Tensor({x}, shape=(), dtype=float32)",
    "step {n} loss [{x}]",
    "step {n}, {x} loss, 0.01 lr",
    "step {n}  Loss {x} (2.0)",
    "{n}/900 train_loss: {x}",
    "[{n}/900] loss {x}",
    "{n} train {x}",
    "{n}: loss {x}",
    "Train loss {n}: {x}",
    "step: {n} | loss: total: {x}, box: 0.5",
    "### Step {n} | loss: {x}",
    "step {n}: Loss after 900 examples: {x}",
    "Loss after seen=900, step={n}: {x}",
    "[{n}] training's logloss: {x}",
    "iter: {n} l_pix: {x}",
    "Step {n}: the loss is {x} and it has taken a while to get there",
    "Cost after iteration {n}: {x}",
    "Mean loss (on one batch) at step {n}: {x}",
    "it{n} TrainLoss={x}",
    "step {n}, avg loss so far is {x}",
    "Iteration: {n}, Loss function: {x}, Average Loss: 2.0",
    "迭代：{n}，训练损失：{x}",
    "2031-05-06 07:08:09,123 - run.test_runner - INFO - step {n} loss {x}",
    "I0506 07:08:09.123456 140 train.py:12] step {n} loss {x}",
    "> [default0]:[rank0]: step {n} loss {x}",
    " 0: [1,0]<stdout>:step {n} loss {x}",
    "(Worker pid=71, ip=10.1.2.3) step {n} loss {x}",
    "[pod/job-0/main] 2031-05-06T07:08:09.123456789Z step {n} loss {x}",
    " 50%|█████     | {n}/900 [00:01<00:01,  9.50it/s, loss={x}]",
    "\x1b[31mstep: {n}  \x1b[32mloss:  {x}\x1b[39m",
    "step {n} loss {x} on host 10.0.0.12 sha 3acc9e41d07f",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    run = run_of(layout.format(n=n, x=x) for n, x in zip((10, 20, 300), LOSSES, strict=True))
    assert values(run, "train/loss") == LOSSES
    assert steps(run) == [10, 20, 300]
    assert run.get("train", "loss").line.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "layout",
    [*LAYOUTS, "Loss:  {x}", "batch loss:{x}", "| loss  | {x}  |", "Mean loss per batch: {x}"],
)
def test_a_nan_in_the_loss_place_is_never_lost(layout):
    run = run_of(
        layout.format(n=n, x=x) for n, x in zip((10, 20, 300), (2.5, "nan", 1.5), strict=True)
    )
    assert values(run, "train/loss") == pytest.approx([2.5, math.nan, 1.5], nan_ok=True)


@pytest.mark.parametrize(
    ("spelled", "value"),
    [
        *[(word, math.nan) for word in ("nan", "NaN", "-nan", "nan.0", "-nan(ind)", "1.#QNAN")],
        ("-1.#IND00", math.nan),
        ("tensor(nan, device='cuda:0')", math.nan),
        *[(word, math.inf) for word in ("inf", "Infinity", "1.#INF", "1e999")],
        ("-inf", -math.inf),
        ("3.1E7", 3.1e7),
        ("1.e-05", 1e-5),
        ("-0.25", -0.25),
        ("−0.25", -0.25),
        (".5", 0.5),
        ("+0.5", 0.5),
        ("1,234.5", 1234.5),
        ("0,693", 0.693),
        ("31900000000000000000000000000000.0", 3.19e31),
    ],
)
def test_number_spellings(spelled, value):
    run = run_of(["step 1 loss: 2.5 lr: 0.1", f"step 2 loss: {spelled} lr: 0.1"])
    assert values(run, "train/loss") == pytest.approx([2.5, value], nan_ok=True)
    assert values(run, "train/lr") == [0.1, 0.1]


@pytest.mark.parametrize(
    ("name", "kind", "split"),
    [
        ("val_loss", "loss", "eval"),
        ("Test Loss", "loss", "eval"),
        ("lm loss", "loss", None),
        ("trainloss", "loss", "train"),
        ("Acc@1", "accuracy", None),
        ("Acc@5", "score", None),
        ("accuracy_top-1", "accuracy", None),
        ("top-1 err", "error_rate", None),
        ("gnorm", "grad_norm", "train"),
        ("Fp16 Grad Scale", "loss_scale", "train"),
        ("lr/pg0", "lr", "train"),
        ("tokens/sec", "throughput", None),
        *[(n, None, None) for n in ("loss_weight", "best_acc", "base_lr", "max_grad_norm")],
        *[(n, None, None) for n in ("reader_cost", "Top shape", "accumulate")],
    ],
)
def test_names(name, kind, split):
    assert meaning_of(name)[:2] == (kind, split)


def test_counter_names():
    names = ["Global Step", "num_updates", "batch_idx", "max_steps", "start_epoch", "time per step"]
    assert not any(map(counter_of, ["episodes_this_iter", "num_sgd_iter"]))
    assert list(map(counter_of, names)) == ["step", "step", "batch", None, None, None]


@pytest.mark.parametrize(
    "line",
    [
        "loss_weight=1.0",
        "Namespace(epochs=90, lr=0.1, loss_scale=128.0, amp=True)",
        "Best accuracy so far: 0.91",
        "New best model! Test Accuracy: 91.5%",
        "Epoch 4: val_loss improved from inf to 0.5",
        "Saved checkpoint (epoch=4, val_acc=0.91)",
        "    best_loss = float('inf')",
        "    scale = 10**digits",
        "        scale=1.0):",
        "    running_loss += 0.5 * loss.item()",
        "I think that the loss is 87.3 when it should not be, but I have no idea why",
        "NaN or Inf found in input tensor.",
        "Created layer loss (63)",
    ],
)
def test_settings_records_source_and_prose_give_no_values(line):
    blocks = PARSER.match_all([f"{line}\n".encode()]).blocks
    assert [column.name for block in blocks for column in block.form.columns] == []


def test_a_configuration_dump_gives_no_rate():
    run = run_of(["lr: 0.1", "scale: 0.004", *(f"step {n} loss 1.{n}" for n in range(1, 9))])
    assert [series.label for series in run.series] == ["train/loss"]


def test_a_rate_on_lines_of_its_own_is_read():
    run = run_of(f"lr: 0.{9 - n}\nepoch {n} loss 1.{n}" for n in range(1, 6))
    assert values(run, "train/lr") == [0.8, 0.7, 0.6, 0.5, 0.4]


def test_the_split_carries_along_a_line():
    run = run_of(
        f"Epoch {n} | Train Loss: 1.{n} | Acc: 0.{n} | Val Loss: 2.{n} | Acc: 0.0{n}"
        for n in (1, 2)
    )
    assert values(run, "train/accuracy") == [0.1, 0.2]
    assert values(run, "eval/accuracy") == [0.01, 0.02]


def test_the_split_comes_from_the_section_above():
    run = run_of(f"step {n} loss 1.{n}\n*** Eval results ***\nloss = 2.{n}" for n in (1, 2))
    assert (values(run, "train/loss"), values(run, "eval/loss")) == ([1.1, 1.2], [2.1, 2.2])


def test_an_evaluation_is_its_result_on_the_whole_set():
    epoch = """\
Epoch: [{n}][0/2]  Loss 1.{n} (1.{n})
Epoch: [{n}][1/2]  Loss 1.0{n} (1.5)
Test: [0/9]  Loss 3.0 (3.0)  Acc@1 10.0 (10.0)
Test: [5/9]  Loss 1.0 (2.{n})  Acc@1 50.0 (30.0)
 * Acc@1 3{n}.5"""
    run = run_of(epoch.format(n=n) for n in (1, 2))
    assert values(run, "train/loss") == [1.1, 1.01, 1.2, 1.02]
    assert values(run, "eval/loss") == [2.1, 2.2]
    assert values(run, "eval/accuracy") == [0.315, 0.325]


def test_a_second_bar_of_another_length_is_the_evaluation():
    bar = "\n[==>..] Step: 9ms | Loss: "
    epoch = "Epoch: {n}" + bar + "1.{n} 390/391" + bar + "2.{n} 99/100"
    run = run_of(epoch.format(n=n) for n in (1, 2, 3))
    assert (values(run, "train/loss"), values(run, "eval/loss")) == (
        [1.1, 1.2, 1.3],
        [2.1, 2.2, 2.3],
    )


@pytest.mark.parametrize(
    ("printed", "fraction"),
    [("acc 0.5%", 0.005), ("acc 61.5", 0.615), ("acc 0.615", 0.615), ("acc: 123/200", 0.615)],
)
def test_accuracy_is_a_fraction(printed, fraction):
    assert values(run_of([f"epoch 1 loss 1.5 {printed}"]), "train/accuracy") == [fraction]


def test_a_percentage_below_one_is_known_by_its_top_5():
    run = run_of(["epoch 1 loss 6.5 acc1 0.7 acc5 2.5"])
    assert values(run, "train/accuracy") == [0.007]


def test_the_total_is_kept_apart_from_its_components():
    run = run_of(f"iter {n} loss_cls: 0.{n} loss_box: 0.0{n} loss: 1.{n}" for n in (1, 2))
    assert values(run, "train/loss") == [1.1, 1.2]
    assert values(run, "train/loss_cls") == [0.1, 0.2]


def test_a_table_takes_its_names_from_the_header():
    run = run_of("""
        | epoch | train loss | val loss | accuracy |
        |-------|------------|----------|----------|
        |     1 |       1.50 |     1.60 |    40.0% |
        a warning in between
        |     2 |        nan |     1.40 |    50.0% |
    """)
    assert values(run, "train/loss") == pytest.approx([1.5, math.nan], nan_ok=True)
    assert values(run, "eval/accuracy") == [0.4, 0.5]
    assert (run.unit, steps(run)) == ("epoch", [1, 2])


def test_a_table_of_names_and_values():
    run = run_of(f"| total_timesteps | {n}00 |\n|    loss         | 0.{n}  |" for n in (1, 2, 3))
    assert values(run, "train/loss") == [0.1, 0.2, 0.3]


def test_a_nan_is_kept_where_its_line_differs():
    run = run_of(
        [
            "step 1 loss 2.5 lr 0.1",
            "step 2 loss 2.4 lr 0.1",
            "oops loss: nan",
            "step 4 loss 2.2 lr 0.1",
        ]
    )
    assert values(run, "train/loss") == pytest.approx([2.5, 2.4, math.nan, 2.2], nan_ok=True)


def test_rounded_and_exact_zeros_are_told_apart():
    rounded, exact = (run_of([f"step 1 loss 1.5 lr {zero}"]) for zero in ("0.0000", "0.0"))
    assert rounded.get("train", "lr").zero_below == pytest.approx(0.00005)
    assert exact.get("train", "lr").zero_below == 0


def test_metric_overrides_a_guess():
    lines = [f"round {n} energy -3.{n} hits 4{n}" for n in (1, 2)]
    with pytest.raises(UnreadableLogError, match=r"line 1: .*--metric energy=loss.*--parser"):
        runs_of(lines)
    run = run_of(lines, Parser(Options(metrics={"energy": "loss", "hits": "eval/accuracy%"})))
    assert (values(run, "train/loss"), values(run, "eval/accuracy")) == ([-3.1, -3.2], [0.41, 0.42])


@pytest.mark.parametrize(
    ("ending", "last"), [("2.", 3e-4), ("2.50", 3e-4), ("2.50e-0", 3e-4), ("2.50e-04", 2.5e-4)]
)
def test_a_last_number_that_was_cut_off_is_not_read(ending, last):
    run = run_of(f"step 1 loss 1.5 lr 3.00e-04\nstep 2 loss 1.4 lr {ending}")
    assert values(run, "train/lr")[-1] == last
    assert values(run, "train/loss") == [1.5, 1.4]


def test_the_split_may_be_the_value_of_a_field():
    record = '{{"kind": "{kind}_epoch", "epoch": 1, "loss": {x}}}'
    run = run_of([record.format(kind="train", x=1.5), record.format(kind="val", x=2.5)])
    assert (values(run, "train/loss"), values(run, "eval/loss")) == ([1.5], [2.5])


@pytest.mark.parametrize(
    ("line", "label", "value"),
    [
        ("step 1 Gen/Dis loss: 0.6/0.7", "train/dis_loss", 0.7),
        ("step 1 loss 0.6 accuracy 45/60", "train/accuracy", 0.75),
        ("step 1 loss 0.6 base_lr 0.01", "train/lr", 0.01),
    ],
)
def test_values_that_only_their_neighbours_explain(line, label, value):
    assert values(run_of([line]), label) == [value]


def test_a_nan_that_is_padded_with_x_is_read():
    run = run_of(["step: 1, loss: infxxx, lr: 0.1", "step: 2, loss: nanxxx, lr: 0.1"])
    assert repr(values(run, "train/loss")) == "[inf, nan]"


@pytest.mark.parametrize("zero", ["", "0"])
def test_a_threshold_is_part_of_its_score_s_name(zero):
    names = [f"mAP@{zero}.5", f"mAP@{zero}.75", f"mAP@{zero}.5:{zero}.95"]
    scores = dict(zip(names, [0.61, 0.42, 0.38], strict=True))
    printed = " ".join(f"{name}: {score}" for name, score in scores.items())
    run = run_of(f"epoch {n} loss 0.{n} {printed}" for n in (1, 2))
    assert {s.name: s.value[-1] for s in run.series if s.kind != "loss"} == scores


def test_a_score_may_follow_its_threshold_after_a_bare_colon():
    run = run_of(["epoch 1 loss 0.9 mAP@0.5:0.31", "epoch 2 loss 0.8 mAP@0.5:0.44"])
    assert (run.series[-1].name, run.series[-1].value.tolist()) == ("mAP@0.5", [0.31, 0.44])
