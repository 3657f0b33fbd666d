import numpy as np
import pytest
from builders import falling, make_event, make_run

from mpdiag.rules import loss_spike


def check(loss, **columns):
    return list(loss_spike.check(make_run(**{"train/loss": loss}, **columns)))


def spiked(size=1000, at=600, factors=(6, 4, 2), **shape):
    loss = falling(size, **shape)
    loss[at : at + len(factors)] *= factors
    return loss


@pytest.mark.parametrize("size", [20, 1000, 300_000])
def test_a_spike_is_found_on_its_step(size):
    at = size * 3 // 4
    (found,) = check(spiked(size, at, (12, 4)))
    assert (found.severity, found.step, found.until) == ("warning", at, at + 2)


def test_a_small_spike_of_a_quiet_loss():
    assert check(spiked(factors=(1.3, 1.25, 1.2, 1.1), start=4, end=3, noise=0.005))


def test_a_hundred_spikes_are_one_finding():
    loss = falling(50_000)
    loss[250::500] = 300
    (found,) = check(loss)
    assert found.details["spikes"] == 100
    assert found.headline == "the loss spiked 100 times, up to 300, and recovered"


def test_spikes_that_come_close_together_in_a_long_run_are_all_counted():
    loss = falling(200_000)
    loss[1050::100] *= 200
    assert check(loss)[0].details["spikes"] == 1990


def test_a_rise_that_lasts_is_no_spike():
    assert not check(np.append(falling(200), [50] * 20))


def test_a_resume_or_a_warm_restart_explains_a_bump():
    assert check(spiked())
    assert not check(spiked(), events=[make_event("resume", 599)])
    assert not check(spiked(), **{"train/lr": np.tile(np.linspace(0.1, 0, 600), 2)[:1000]})


@pytest.mark.parametrize("batch", [1, 8, 128])
def test_hard_batches_near_convergence_are_no_spikes(batch):
    for seed in range(5):
        margin = np.random.default_rng(seed).normal(0, 2.5, (2000, batch))
        margin += 12 * np.sqrt(np.linspace(0, 1, 2000))[:, None]
        assert not check(np.log1p(np.exp(-margin)).mean(axis=1))


@pytest.mark.parametrize(
    "loss", [[0.8, 0.7, 0.75, 60, 0.9, 0.7], [-3.1, -3.3, -3.2, 900, -2.5, -3, -3.2]]
)
def test_a_spike_in_a_short_excerpt(loss):
    (found,) = check(loss)
    assert (found.step, found.until) == (3, 4)


def test_a_bump_that_costs_little_of_what_was_learned():
    assert not check(spiked(at=900, start=5, end=0.01) * np.geomspace(1, 0.1, 1000))
