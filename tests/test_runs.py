import bz2
import io
import math
from datetime import UTC, datetime

import pytest
from builders import make_run
from reading import PARSER, run_of, runs_of, steps, values

import mpdiag
from mpdiag.reading import read_job
from mpdiag.runs import resumes


def training(numbers, offset=0.0, prefix=""):
    return [f"{prefix}step {n} loss {offset + 10 / (n + 10):.5f}" for n in numbers]


def test_steps_that_begin_again_are_a_new_run():
    runs = runs_of(training(range(10, 60, 10)) + training(range(10, 40, 10), 0.1))
    assert [(run.number, run.lines) for run in runs] == [(1, (1, 5)), (2, (6, 8))]


def test_epochs_that_begin_again_are_a_new_fold():
    runs = runs_of(f"Epoch {n}/3 loss {fold + 1 / n:.3f}" for fold in range(4) for n in (1, 2, 3))
    assert [steps(run) for run in runs] == [[1, 2, 3]] * 4


def test_a_step_that_begins_again_with_each_epoch_is_made_global():
    run = run_of(f"Epoch [{e}/2], Step [{n}/30], Loss: 0.{e}{n}" for e in (1, 2) for n in (10, 20))
    assert steps(run) == [10, 20, 40, 50]
    assert (run.where(20), run.where(40)) == ("epoch 1, step 20", "epoch 2, step 10")


def test_a_resume_continues_its_run_and_its_values_stand():
    run = run_of(training(range(10, 70, 10)) + training(range(40, 90, 10), 1.0))
    assert steps(run) == list(range(10, 90, 10))
    assert values(run, "train/loss")[2:4] == [0.25, 1.2]
    assert [event.line for event in run.happened("resume")] == [7]


def test_a_replay_of_the_same_values_keeps_their_first_lines():
    run = run_of(training(range(10, 70, 10)) + training(range(40, 90, 10)))
    assert run.get("train", "loss").line.tolist() == [1, 2, 3, 4, 5, 6, 10, 11]
    assert not run.abandoned


def test_a_nan_before_a_resume_is_not_erased(tmp_path):
    lines = [*training(range(10, 50, 10)), "step 50 loss nan", *training(range(40, 70, 10), 1.0)]
    (attempt,) = run_of(lines).abandoned
    assert math.isnan(values(attempt, "train/loss")[-1])
    (log := tmp_path / "train.log").write_text("\n".join(lines))
    table = mpdiag.read(log)
    assert table[table.value.isna()].line.tolist() == [5]


def test_an_attempt_of_a_long_run_holds_what_it_lost_and_a_lead_in(monkeypatch):
    monkeypatch.setattr(resumes, "_LEAD_IN", 3)
    run = run_of([*training(range(1, 30)), "step 30 loss nan", *training(range(28, 40), 1.0)])
    assert steps(run) == list(range(1, 40))
    assert [steps(attempt) for attempt in run.abandoned] == [list(range(25, 31))]


def test_ranks_that_print_out_of_turn_are_merged_by_step_and_share_their_records():
    printed = [(0, 1, 4), (0, 2, 3), (1, 1, 2), (1, 1, 2), (0, 3, 0.1), (1, 2, 1), (1, 3, 0.1)]
    run = run_of(f"[rank{r}]: step {n} loss {v:.1f} grad_norm {v * 2:.1f}" for r, n, v in printed)
    loss, norm = run.get("train", "loss"), run.get("train", "grad_norm")
    assert (loss.value.tolist(), norm.value.tolist()) == ([3, 2, 0.1], [6, 4, 0.2])
    assert (loss.line.tolist(), loss.by_rank.line.tolist()) == ([1, 2, 5], [1, 2, 3, 5, 6, 7])
    assert loss.step is norm.step


def test_ranks_make_one_series_and_keep_who_broke_first():
    lines = [f"[rank{r}]: step {n} loss {n + r}.0" for n in (1, 2, 3) for r in (1, 0)]
    lines += ["[rank0]: step 4 loss 4.0", "[rank1]: step 4 loss nan"]
    loss = run_of(lines).get("train", "loss")
    assert loss.value.tolist() == pytest.approx([1.5, 2.5, 3.5, math.nan], nan_ok=True)
    assert (loss.rank[-1], loss.line[-1], len(loss.by_rank)) == (1, 8, 8)


def test_placeholder_losses_of_a_pipeline_are_dropped():
    run = run_of(f"[rank0]: step {n} loss -1.0\n[rank1]: step {n} loss 5.{n}" for n in (1, 2))
    assert values(run, "train/loss") == [5.1, 5.2]


@pytest.mark.parametrize("layout", ["step {n} loss 0.{n}", "loss 0.{n}"])
def test_a_line_printed_twice_counts_once(layout):
    loss = run_of(layout.format(n=n) for n in (1, 1, 2, 2, 3, 3, 4, 4)).get("train", "loss")
    assert (loss.value.tolist(), loss.line.tolist()) == ([0.1, 0.2, 0.3, 0.4], [1, 3, 5, 7])


def test_a_bar_gives_its_step_to_lines_that_have_none():
    bar = "\r 1%|▏ | {n}/900 [00:01<00:09, 9.00it/s]\r{{'loss': 0.{n}, 'epoch': 0.0{n}}}"
    run = run_of(bar.format(n=n) for n in (10, 20, 30))
    assert (steps(run), run.facts["planned_steps"]) == ([10, 20, 30], 900)


def test_a_bar_shows_each_evaluation_once():
    draw = "\rEpoch {e}: 50%|█ | {n}/2 [00:01<00:01, 2.00it/s, loss=1.{e}{n}, val_loss=2.{v}]"
    shown = [(0, 2, 0), (0, 0, 0), (1, 1, 0), (1, 2, 0), (1, 2, 1), (2, 1, 1), (2, 2, 2)]
    line = "".join(draw.format(e=e, n=n, v=v) for e, n, v in shown)
    run = run_of([line.replace("0/2 [00:01<00:01, 2.00it/s", "0/2 [00:00<?, ?it/s")])
    assert values(run, "eval/loss") == [2.0, 2.1, 2.2]


def test_time_runs_past_midnight():
    run = run_of(["23:59:50 step 1 loss 1.5", "00:00:10 step 2 loss 1.4"])
    first, second = run.get("train", "loss").time
    assert second - first == 20


def write(folder, **logs):
    for name, lines in logs.items():
        (folder / f"{name}.log").write_text("\n".join([*lines, ""]))
    return [folder / f"{name}.log" for name in logs]


def test_merge_joins_the_logs_of_ranks(tmp_path):
    broken = [*training(range(1, 20), 0.01), *(f"step {n} loss nan" for n in range(20, 30))]
    paths = write(tmp_path, rank0=training(range(1, 30)), rank1=broken)
    table = mpdiag.read(paths, merge=True)
    assert set(table.run) == {1}
    assert table.groupby("rank").size().to_dict() == {0: 29, 1: 29}
    (log,) = mpdiag.analyze(paths, merge=True).to_dict()["logs"]
    (finding,) = (f for f in log["runs"][0]["findings"] if f["rule"] == "nan-onset")
    assert (finding["path"], finding["line"], finding["step"]) == (str(paths[1]), 20, 20)


def test_merge_orders_a_requeue_chain_by_its_steps(tmp_path):
    paths = write(
        tmp_path, job10=training(range(40, 90, 10), 1.0), job9=training(range(10, 60, 10))
    )
    table = mpdiag.read(paths, merge=True)
    assert table.step.tolist() == list(range(10, 90, 10))
    assert table.path.tolist() == [str(paths[1])] * 3 + [str(paths[0])] * 5


def test_runs_side_by_side_in_a_table_stay_apart():
    runs = runs_of(["Step,a - loss,b - loss", "1,1.5,2.5", "2,1.25,2.25"])
    assert [values(run, "train/loss") for run in runs] == [[1.5, 1.25], [2.5, 2.25]]


def test_an_evaluation_by_a_new_process_opens_the_next_run():
    def launch(process, loss):
        head = f"I0102 10:00:00.000000  {process} solver.cpp:1]"
        yield f"{head} Test net output #0: loss = {loss} (* 1 = {loss} loss)"
        yield from (f"{head} Iteration {n}, loss = {loss - n / 10}" for n in range(3))

    runs = runs_of([*launch(100, 2.5), *launch(200, 3.5)])
    assert [values(run, "eval/loss") for run in runs] == [[2.5], [3.5]]


@pytest.mark.parametrize(("second_start", "count"), [(0.55, 1), (2.1, 2)])
def test_with_no_epoch_the_loss_tells_a_new_pass_from_a_new_training(second_start, count):
    losses = [2.0, 1.0, 0.6, second_start, 0.5, 0.4]
    lines = [f"[{n % 3 + 1}/3] loss {loss}" for n, loss in enumerate(losses)]
    assert len(runs_of(lines)) == count


def test_a_count_of_another_length_is_the_evaluation():
    epoch = (
        "[Epoch {e} Batch 5/9] loss=1.{e}\n[Epoch {e} Batch 9/9] loss=0.{e}\n[Batch 2/2] loss=2.{e}"
    )
    assert values(run_of(epoch.format(e=e) for e in (1, 2)), "eval/loss") == [2.1, 2.2]


def test_steps_rounded_to_thousands_keep_every_value():
    printed = ["500", "1K", "1K", "2K", "2K"]
    run = run_of(f"step:{step} loss:0.{9 - n}" for n, step in enumerate(printed))
    assert values(run, "train/loss") == [0.9, 0.8, 0.7, 0.6, 0.5]
    assert steps(run) == [500, 1000, 1500, 2000, 2500]


def test_bars_that_take_turns_are_training_and_evaluation():
    bar = "100%|██| {n}/{n} [00:01<00:00, 9.00it/s, loss={x}]"
    run = run_of(bar.format(n=n, x=e + n / 100) for e in (3, 2, 1) for n in (50, 10))
    assert values(run, "eval/loss") == [3.1, 2.1, 1.1]


def test_a_long_table_keeps_the_order_of_its_lines():
    lines = (f"step {n} loss 1.5" + " acc 0.5" * (n % 3 == 0) for n in range(1, 90_001))
    table = mpdiag.read(io.StringIO("\n".join(lines)))
    assert len(table) == 120_000
    assert table.line.is_monotonic_increasing


def test_a_percentage_is_a_fraction_whether_or_not_its_line_has_the_sign():
    run = run_of(f"step {n} loss 1.{n} acc {n}0.5{'%' * (n % 2)}" for n in (1, 2, 3))
    assert values(run, "train/accuracy") == [0.105, 0.205, 0.305]


def test_a_nan_loss_is_kept_among_the_evaluations_of_one_step():
    loss = run_of([*training((1, 2, 3)), "val_loss 1.5", "val_loss nan"]).get("eval", "loss")
    assert (loss.line.tolist(), math.isnan(loss.value[0])) == ([5], True)


def test_a_loss_with_two_thousands_separators_is_whole():
    assert values(run_of(["step 1 loss 2.5", "step 2 loss 1,234,567"]), "train/loss")[1] == 1234567


def test_underscores_separate_thousands_too():
    run = run_of([f"step {500 * n:_}/10_000 loss {n * 700.5:_}" for n in (1, 2, 3)])
    assert steps(run, "train/loss") == [500, 1000, 1500]
    assert values(run, "train/loss") == [700.5, 1401, 2101.5]


def test_steps_go_on_from_thousands_to_millions():
    printed = ["800K", "900K", "1M", "1.1M"]
    run = run_of(f"step {step} loss 0.{9 - n}" for n, step in enumerate(printed))
    assert steps(run) == [800_000, 900_000, 1_000_000, 1_100_000]


def test_one_line_after_a_setback_is_no_new_training():
    assert len(runs_of(training([10, 20, 30, 40, 50]) + training([30], 1.0))) == 1


@pytest.mark.parametrize("layout", ["{day:02}/03/2024", "03/{day:02}/2024", "2024-03-{day:02}"])
@pytest.mark.parametrize("first", [4, 11])
def test_midnight_tells_whether_the_day_or_the_month_comes_first(layout, first):
    stamps = [f"{layout.format(day=first + n // 2)} {n % 2 * 12:02}:00:00" for n in range(6)]
    run = run_of(f"{stamp} step {n} loss 1.{n}" for n, stamp in enumerate(stamps))
    begins = datetime(2024, 3, first, tzinfo=UTC).timestamp()
    assert run.spine.time.tolist() == [begins + n * 12 * 3600 for n in range(6)]


def test_merged_streams_are_each_quoted_from_their_own_text():
    logs = [training(range(1, 6)), training(range(6, 9))]
    streams = [io.BytesIO("\n".join([*lines, ""]).encode()) for lines in logs]
    with read_job(streams, PARSER) as reading:
        assert reading.quote({1, 6}) == {1: logs[0][0], 6: logs[1][0]}


def test_the_2_of_bz2_is_no_rank(tmp_path):
    paths = [tmp_path / f"rank{rank}.log.bz2" for rank in (1, 0)]
    for offset, path in enumerate(paths):
        path.write_bytes(bz2.compress("\n".join([*training((1, 2, 3), offset), ""]).encode()))
    ranks = mpdiag.read(paths, merge=True).groupby("rank").path.first()
    assert ranks.to_dict() == {1: str(paths[0]), 0: str(paths[1])}


def test_a_resume_that_printed_only_one_step_replaces_the_later_ones():
    run = run_of([*training(range(10, 70, 10)), "Resuming from out/30.pt", "step 40 loss nan"])
    assert (steps(run), run.spine.line[-1]) == ([10, 20, 30, 40], 8)


def test_two_epochs_that_end_on_the_same_count_are_two_values():
    run = run_of(["Epoch 1 step 100 loss 1.8", "Epoch 2 step 100 loss 1.7"])
    assert (run.unit, values(run, "train/loss")) == ("epoch", [1.8, 1.7])


def test_time_runs_past_midnight_though_the_first_line_has_no_stamp():
    run = run_of(["step 1 loss 1.6", "23:59:50 step 2 loss 1.5", "00:00:10 step 3 loss 1.4"])
    assert run.spine.time[2] - run.spine.time[1] == 20


def test_ranks_with_no_label_may_print_out_of_order():
    order = [1, 1, 2, 1, 2, 2, 3, 4, 3, 3, 4, 4, 5, 5, 5]
    run = run_of(f"step {n} loss {n}.{row:02}" for row, n in enumerate(order))
    assert (steps(run), run.events) == ([1, 2, 3, 4, 5], [])
    assert len(run.get("train", "loss").by_rank) == len(order)


def test_an_epoch_announced_at_its_end_is_not_negative():
    run = run_of(f"loss 1.{n}\nepoch {n} done" for n in range(4))
    assert steps(run) == [0, 1, 2, 3]


def test_a_place_between_two_steps_is_told_as_a_whole_step():
    assert make_run(**{"train/loss": [2, 1]}).where(7955.75) == "step 7,955"
    assert make_run(unit="epoch", **{"train/loss": [2, 1]}).where(1.5) == "epoch 1.5"


def test_evaluations_saved_below_all_the_bars_are_placed_by_their_epoch():
    bar = "Epoch {}: 50%|#  | {}/20 [00:01<00:01, 9.50it/s, loss=0.{}]"
    bars = [bar.format(epoch, n, 99 - 20 * epoch - n) for epoch in (1, 2, 3) for n in (10, 20)]
    told = [line for n in (1, 2, 3) for line in (f"Epoch {n}", f"Validation loss: 0.{9 - n}")]
    run = run_of(bars + told)
    assert (steps(run, "eval/loss"), values(run, "eval/loss")) == ([20, 40, 60], [0.8, 0.7, 0.6])


def test_evaluations_before_the_first_loss_of_a_later_run_belong_to_it():
    def job(level):
        evaluations = [f"{{'eval_loss': {level + 1 / n}, 'epoch': {n}.0}}" for n in (1, 2)]
        return evaluations + [f"{{'loss': {level + 1 / n}, 'epoch': {n}}}" for n in (2.5, 3.5, 4.5)]

    first, second = runs_of(job(0) + job(1))
    assert (first.lines, second.lines) == ((1, 5), (6, 10))


def test_a_callback_that_counts_epochs_from_0_begins_no_new_run():
    lines = []
    for epoch in range(1, 7):
        result = f"[==============================] - ETA: 0s - loss: 0.{9 - epoch}"
        lines += f"Epoch {epoch}/6", f"49/50 {result}", f"Sampling after epoch {epoch - 1}"
        lines.append(f"50/50 {result}")
    assert run_of(lines).get("train", "loss").epoch.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_count_below_each_value_is_its_step():
    run = run_of(line for n in (1, 2, 3) for line in (f"loss: 0.{n}", f"--- Step {n}0 ---"))
    assert (steps(run), values(run, "train/loss")) == ([10, 20, 30], [0.1, 0.2, 0.3])


def test_an_excerpt_that_begins_below_a_count_still_has_them_above():
    run = run_of(line for n in (5, 6, 7) for line in (f"loss: 0.{n}", f"--- Step {n}0 ---"))
    assert (steps(run), values(run, "train/loss")) == ([40, 50, 60], [0.5, 0.6, 0.7])


def test_an_evaluation_before_the_first_count_is_at_step_zero():
    lines = ["eval loss 3.0"]
    for n in range(1, 8):
        lines += [f"step {n}0 lr 0.01", *[f"eval loss 0.{n}"] * (n % 3 == 0)]
    run = run_of(lines)
    assert (steps(run, "eval/loss"), values(run, "eval/loss")) == ([0, 30, 60], [3, 0.3, 0.6])
