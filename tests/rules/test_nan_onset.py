import numpy as np
import pytest
from builders import falling, line_of, make_event, make_run, make_series

from mpdiag.rules import nan_onset
from mpdiag.runs.model import Printed

NAN, INF = np.nan, np.inf


def check(*series, **columns):
    return list(nan_onset.check(make_run(*series, **columns)))


def test_a_lasting_nan_is_an_error_at_its_first_value():
    (found,) = check(**{"train/loss": [2, 1.5, 1.2, NAN, NAN]})
    assert (found.severity, found.line, found.until, found.count) == ("error", line_of(3), None, 2)
    assert found.headline == "the loss has been NaN since step 3"
    assert found.message == "loss is NaN in the last 2 of 5 values; the value before was 1.2"


def test_an_infinity_before_the_nan_is_told():
    (found,) = check(**{"train/loss": [5, 4e5, 3e14, INF, NAN, NAN]})
    assert found.headline == "the loss turned infinite at step 3, then NaN from step 4"


@pytest.mark.parametrize(
    ("order", "columns"),
    [
        ("start", {"train/loss": [NAN] * 3}),
        ("after-first-update", {"train/loss": [2.3, NAN, NAN]}),
        ("forward", {"train/loss": [2.3, 2, 1.8, NAN]}),
        ("divergence", {"train/loss": [2.3, 2, 40, 900, NAN]}),
        ("gradient", {"train/loss": [3, 2, 2, NAN], "train/grad_norm": [1, 1, INF, NAN]}),
        ("gradient", {"train/loss": [3, 2, 2, NAN], "train/loss_scale": [4096, 512, 16, 8]}),
        ("eval-only", {"train/loss": [3, 2, 1], "eval/loss": [3, NAN, NAN]}),
    ],
)
def test_the_order_of_events(order, columns):
    (found,) = check(**columns)
    assert found.details["order"] == order


def test_many_passing_nans_are_one_warning_and_a_lasting_one_is_apart():
    loss = falling(100)
    loss[[10, 20, 30]] = NAN
    loss[90:] = NAN
    passing, lasting = check(**{"train/loss": loss})
    assert (passing.severity, passing.step, passing.until, passing.count) == ("warning", 10, 31, 1)
    assert (lasting.severity, lasting.step, lasting.count) == ("error", 90, 10)


def test_the_rank_and_the_part_that_broke_first_are_named():
    rows = make_series("train/loss", [2, 2, 1, 1, 1, NAN], [0, 0, 1, 1, 2, 2])
    rows.rank = np.array([0.0, 1] * 3)
    (found,) = check(
        make_series("train/loss", [2, 1, NAN], printed=Printed(rows, np.ones(len(rows), bool))),
        make_series("train/box", [1, 0.5, NAN], kind="loss"),
        make_series("train/cls", [1, 0.5, 0.4], kind="loss"),
    )
    assert (found.details["rank"], found.details["component"]) == (1, "box")


@pytest.mark.parametrize("norms", [[INF] * 20, [INF] * 20 + [1] * 5, [1, 1, INF, 1, 1, NAN]])
def test_a_scalers_skips_are_only_explained(norms):
    found = check(**{"train/loss": falling(len(norms)), "train/grad_norm": norms})
    assert [finding.severity for finding in found] == ["info"]


def test_a_gradient_norm_that_stays_nan_is_an_error():
    (found,) = check(**{"train/loss": falling(30), "train/grad_norm": [1] * 15 + [NAN] * 15})
    assert (found.severity, found.step, found.metric) == ("error", 15, "train/grad_norm")


def test_an_evaluation_before_the_first_update_and_an_unused_part_prove_nothing():
    unused = make_series("train/aux", [NAN] * 3, kind="loss")
    assert not check(unused, **{"train/loss": [3, 2, 1], "eval/loss": [NAN, 2, 1]})


@pytest.mark.parametrize(("step", "severity", "until"), [(9, "error", None), (4, "warning", 5)])
def test_a_message_is_enough(step, severity, until):
    (found,) = check(events=[make_event("nan", step)], **{"train/loss": falling(10)})
    assert (found.severity, found.until, found.details["order"]) == (severity, until, "message")


def test_a_message_beside_a_nan_value_is_the_same_finding():
    assert len(check(events=[make_event("nan", 2)], **{"train/loss": [2, 1, NAN]})) == 1


@pytest.mark.parametrize(("count", "severity"), [(1, "info"), (12, "warning")])
def test_messages_about_gradients_matter_when_they_are_many(count, severity):
    events = [make_event("nan", 4, of="gradients")] * count
    (found,) = check(events=events, **{"train/loss": falling(10)})
    assert found.severity == severity


def test_no_loss_while_a_scaler_finds_its_scale_is_normal():
    loss = {"train/loss": [NAN, NAN, NAN, 9, 8]}
    assert check(**loss)[0].severity == "warning"
    assert (
        check(**loss, **{"train/loss_scale": 2.0 ** np.r_[20, 19, 18, 18, 18]})[0].severity
        == "info"
    )


def test_a_gradient_norm_that_broke_first_and_the_loss_each_have_their_step():
    (found,) = check(
        **{"train/loss": [3, 2, 2, NAN, NAN], "train/grad_norm": [1, 1, INF, NAN, NAN]}
    )
    assert (found.step, found.headline) == (2, "the loss has been NaN since step 3")
    assert found.message.startswith("gradient norm stops being finite; from step 3, loss is NaN")


def test_an_eval_loss_that_keeps_turning_nan_is_one_finding():
    (found,) = check(**{"train/loss": falling(5), "eval/loss": [3, NAN, 2, NAN, NAN]})
    assert (found.step, found.until, found.count) == (1, None, 2)
