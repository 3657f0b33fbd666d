import numpy as np
import pytest
from builders import falling, make_run, make_series

from mpdiag.rules import divergence
from mpdiag.rules.shared.broken import broken_from


def check(loss, *series, **columns):
    return list(divergence.check(make_run(*series, **{"train/loss": loss}, **columns)))


def test_an_explosion_in_a_handful_of_values():
    (found,) = check([6.9, 210, 650.5, 640, np.nan])
    assert found.message == "loss rose from 6.9 to 650.5 within two steps"
    assert (found.severity, found.headline) == ("error", "the loss exploded at step 1")
    assert (found.details["before"], found.details["peak"]) == (6.9, 650.5)


def test_a_relapse_below_the_untrained_loss():
    loss = np.concatenate([[11, 8, 6, 5, 4.5], falling(300, 4, 2.8, 0.01), np.full(40, 7.0)])
    (found,) = check(loss)
    assert (found.step, found.count, found.details["runaway"]) == (305, 40, False)


def test_a_slow_climb_is_dated_after_the_best_level():
    (found,) = check(np.concatenate([falling(100), np.geomspace(0.3, 60, 100)]))
    assert 100 < found.step < 120


def test_a_negative_loss_can_explode():
    loss = np.random.default_rng(0).normal(-5, 2, 200)
    assert not check(loss)
    assert check(np.append(loss, [1e3, 1e5, 1e7]))[0].step == 200


def test_one_high_value_at_the_end_is_doubtful():
    (found,) = check(np.append(falling(50), 40))
    assert found.severity == "warning"


def test_only_a_lasting_explosion_is_a_runaway():
    assert check(np.append(falling(50), np.geomspace(1e5, 1e12, 12)))[0].details["runaway"]
    spike = np.concatenate([falling(50), np.geomspace(1e9, 0.3, 40)])
    found = [finding for end in range(51, 91) for finding in check(spike[:end])]
    assert found
    assert not any(finding.details["runaway"] for finding in found)


def test_a_warm_restart_is_no_divergence():
    loss = np.append(falling(200, 2.3, 0.1), [2.0] * 10)
    assert check(loss)
    assert not check(loss, **{"train/lr": np.append(np.linspace(0.1, 0, 200), [0.1] * 10)})


def test_a_changed_objective_leaves_the_evaluation_alone():
    loss = np.append(falling(100, 8, 5), [12.5] * 50)
    assert check(loss)
    assert not check(loss, **{"eval/accuracy": np.linspace(0.2, 0.7, 150)})


def test_an_adversarial_loss_may_climb():
    loss = np.geomspace(0.5, 12, 300)
    assert check(loss)
    assert not check(loss, make_series("train/d_loss", loss[::-1], kind="loss"))


@pytest.mark.parametrize("size", [20, 300, 20_000])
@pytest.mark.parametrize("noise", [0.01, 0.3, 1.0])
def test_noise_is_no_divergence(size, noise):
    assert not any(check(falling(size, noise=noise, seed=seed)) for seed in range(10))


def test_a_loss_is_broken_from_its_first_lasting_fault():
    assert broken_from(make_run(**{"train/loss": [2, 1.9, 1.8, 90, 4e3, np.nan]})) == 3
    assert broken_from(make_run(**{"train/loss": [2, np.nan, 1.8, 1.7]})) is None


@pytest.mark.parametrize("size", [12, 60, 5000])
def test_a_loss_that_leaps_at_the_first_update_and_stays(size):
    (found,) = check(np.append(4.6, falling(size, 25, 28, 0.1)))
    assert found.step == 1


def test_a_slow_climb_from_the_outset():
    assert check(falling(400, 1, 1) * np.linspace(2, 6, 400))


def test_a_fall_back_to_chance_need_not_double_the_loss():
    assert check(np.append(falling(300, 6.9, 4, 0.01), [6.9] * 40))[0].step == 300


def test_a_slow_return_to_the_untrained_loss():
    assert check(np.append(falling(200), np.linspace(0.3, 2.3, 200)))


def test_wild_swings_far_above_a_short_calm():
    assert check([1.2, 1.1, 1.15, 1.0, 900, 30, 400, 25, 700, 60])[0].step == 4


def test_a_sum_or_an_average_that_began_empty_is_no_divergence():
    assert not check(np.cumsum(falling(40, 2, 1.5)))
    steps = np.arange(0, 3000, 100)
    assert not check((steps, np.append(0.023, falling(29, 2, 0.5))))
    assert check([2.3, 9, 40, 75, 82])


def test_a_noisy_loss_that_leaves_a_lull_is_no_divergence():
    loss = falling(90, 0.05, 0.05, noise=1.2)
    loss[50:66] /= 30
    assert not check(loss)


def test_wild_swings_that_keep_above_the_untrained_loss():
    swings = 4.7 + np.random.default_rng(0).exponential(14, 120)
    (found,) = check(np.append(4.6, swings))
    assert (found.severity, found.step) == ("error", 1)
    late = np.arange(5000, 5121)  # where the first value may be a lucky batch
    assert check((late, np.append(4.6, swings))) == []
    assert check(np.append(4.6, swings) / 1e4) == []  # a fine-tuning


@pytest.mark.parametrize(("last", "found"), [(0.2, 0), (900, 1)])
def test_a_discriminator_that_won_at_first_may_come_back_to_its_first_loss(last, found):
    loss = np.concatenate([[0.6], np.full(11, 2e-6), np.full(200, last)])
    assert len(check(loss, make_series("train/g_loss", np.ones(212), kind="loss"))) == found
