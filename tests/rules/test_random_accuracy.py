import math

import numpy as np
import pytest
from builders import falling, make_run, make_series

from mpdiag.rules import all_rules, random_accuracy


def guesses(size, share, batch=2000):
    return np.random.default_rng(0).binomial(batch, share, size) / batch


def check(columns, *series, unit="epoch", **facts):
    return list(random_accuracy.check(make_run(*series, unit=unit, facts=facts, **columns)))


def test_a_loss_that_is_pinned_on_ln_k_after_a_wild_start():
    loss = [1.12, 4.0, 9.5, 2.2, 13.0, 1.7, 5.1] + [1.0986] * 18
    (finding,) = check({"train/loss": loss}, unit="step")
    assert (finding.step, finding.details["classes"]) == (7, 3)


@pytest.mark.parametrize(("size", "unit"), [(5, "epoch"), (300, "step"), (1_000_000, "step")])
def test_chance_for_a_given_class_count(size, unit):
    (finding,) = check({"train/accuracy": guesses(size, 0.1, 64)}, unit=unit, classes=10)
    assert finding.headline == "accuracy stays at chance for 10 classes"
    assert (finding.severity, finding.step, finding.count) == ("error", 0, size)
    assert finding.guides[0].value == 0.1
    assert "inferred" not in finding.message


def test_the_class_count_is_inferred_from_the_accuracy():
    (finding,) = check({"eval/accuracy": guesses(30, 0.25)})
    assert finding.details["classes"] == 4
    assert "inferred from the accuracy" in finding.message


@pytest.mark.parametrize(
    ("level", "facts"),
    [
        (math.log(100), {}),
        (math.log2(100), {"loss_base": 2}),
        (math.log(100) / 4, {"loss_divided_by_devices": True, "devices": 4}),
    ],
)
def test_a_loss_on_ln_k(level, facts):
    (finding,) = check({"train/loss": [level] * 20}, **facts)
    assert "100 classes (a count inferred from the loss)" in finding.message


def test_one_class_for_all():
    (finding,) = check({"train/accuracy": [0.71, *[0.7312] * 9], "train/loss": [0.59] * 10})
    assert finding.details["majority"]
    assert finding.step == 1


def test_falling_back_to_chance():
    (finding,) = check({"eval/accuracy": [0.5, 0.8, 0.9, 0.9, *guesses(12, 0.1)]})
    assert finding.headline == "accuracy falls from 90% to chance for 10 classes"
    assert finding.step == 4
    assert finding.details["after_learning"]


def test_an_error_rate_stands_in():
    error = make_series("eval/top1_error", 100 - 100 * guesses(20, 0.1), kind="error_rate")
    assert check({}, error, classes=10)


def test_chance_in_evaluation_alone_is_a_warning():
    columns = {"train/accuracy": np.linspace(0.5, 0.99, 20), "eval/accuracy": guesses(20, 0.1)}
    (finding,) = check(columns, classes=10)
    assert finding.severity == "warning"


@pytest.mark.parametrize(
    "columns",
    [
        {"eval/accuracy": [*guesses(10, 0.1), *np.linspace(0.2, 0.9, 10)]},
        {"eval/accuracy": [0.1] * 3},
        {"train/accuracy": [0] * 20, "train/loss": falling(20)},
        {"eval/accuracy": [0.6, *[0.9667] * 19], "train/loss": falling(20, 1, 0.02)},
        {"train/accuracy": [1.0] * 20},
        {"train/loss": [0.693] * 20, "eval/accuracy": guesses(20, 0.85)},
        {"train/loss": falling(200, 9, 2.26, 0.01)},
        {"eval/accuracy": np.linspace(0.2, 0.5, 30)},
    ],
    ids=["late", "short", "zeros", "small-set", "perfect", "belied", "lm", "rising"],
)
def test_what_is_not_chance(columns):
    assert check(columns) == []


def test_a_discriminator_is_meant_to_guess():
    critic = make_series("train/d_loss", [0.693] * 20, kind="loss")
    assert check({"train/accuracy": [0.5] * 20}, critic) == []


def test_many_classes_may_start_slowly():
    assert check({"train/loss": [6.908] * 500}, unit="step") == []
    assert check({"train/loss": [6.908] * 5000}, unit="step")


@pytest.mark.parametrize(
    "columns",
    [
        {"eval/accuracy": [1, *[0.996] * 9], "train/loss": [0.05] * 10},
        {"eval/accuracy": [0.7, 1, 1, *[0.9] * 9], "train/loss": falling(12, 1, 0.02)},
        {"eval/accuracy": [0.98, *[0.99] * 12]},
    ],
    ids=["slips", "small-set", "no-loss"],
)
def test_a_good_score_that_repeats_is_not_one_class(columns):
    assert check(columns) == []


@pytest.mark.parametrize("classes", [7, 37, 4096])
def test_a_loss_pinned_on_an_unusual_ln_k(classes):
    (finding,) = check({"train/loss": [round(math.log(classes), 4)] * 20})
    assert finding.details["classes"] == classes


def test_loss_and_accuracy_agree_on_an_unusual_count():
    (finding,) = check({"train/loss": [1.953] * 20, "eval/accuracy": guesses(20, 1 / 7)})
    assert finding.details["classes"] == 7


def late(**columns):
    steps = 40_000 + 10 * np.arange(12)
    return {label: (steps, values) for label, values in columns.items()}


def test_a_late_excerpt_needs_a_second_witness():
    loss = {"train/loss": 2.315 + 0.004 * np.random.default_rng(0).standard_normal(12)}
    assert not check(late(**loss), unit="step")
    assert check(late(**loss), unit="step", classes=10)
    assert check(late(**loss, **{"train/accuracy": guesses(12, 0.1)}), unit="step")


def test_only_training_accuracy_that_repeats_late_is_one_class():
    loss = {"train/loss": [0.63] * 12}
    assert check(late(**loss, **{"train/accuracy": [0.6813] * 12}))
    assert not check(late(**loss, **{"eval/accuracy": [0.6813] * 12}))


def test_the_top_1_error_is_the_one_that_stands_in():
    errors = [
        make_series(f"eval/top{k}_error", 100 - 100 * guesses(20, k / 10), kind="error_rate")
        for k in (5, 1)
    ]
    assert check({}, *errors, classes=10)


@pytest.mark.parametrize(
    ("early", "after_learning"), [(np.linspace(2.3, 1.9, 12), True), (np.linspace(9, 3, 12), False)]
)
def test_a_loss_that_ends_pinned_on_ln_k(early, after_learning):
    (finding,) = check({"train/loss": [*early, *[2.3026] * 18]})
    assert (finding.step, finding.details["after_learning"]) == (12, after_learning)


def test_a_loss_frozen_on_ln_2_is_chance_even_in_a_short_log_of_uneven_classes():
    run = make_run(**{"train/loss": [0.7, 3.0, *[0.6931] * 20], "train/accuracy": [0.6, 0.7] * 11})
    (finding,) = all_rules()["random-accuracy"].check(run)
    assert (finding.metric, finding.step) == ("train/loss", 2)


@pytest.mark.parametrize(("name", "found"), [("cls_loss", 1), ("box_loss", 0), ("mse", 0)])
def test_a_distance_near_ln_k_is_no_guess(name, found):
    loss = make_series("train/loss", [math.log(4)] * 30)
    loss.name = name
    assert len(check({}, loss)) == found
