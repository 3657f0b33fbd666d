import numpy as np
import pytest
from builders import falling, line_of, make_event, make_run, make_series

from mpdiag.knowledge.recipes import recipes
from mpdiag.options import Options
from mpdiag.parsing.formats import built_in
from mpdiag.parsing.parser import Parser
from mpdiag.rules import plateau
from mpdiag.runs.assemble import assemble
from mpdiag.source.log import open_log

EPOCHS = np.arange(1, 91)
LEVELLED = 0.68 - 0.6 * np.exp(-EPOCHS / 8)


def flat(size, level=3.1, noise=0.002):
    return level + noise * np.random.default_rng(0).standard_normal(size)


def warnings(run):
    return [finding for finding in plateau.check(run) if finding.severity != "info"]


def levelled(epochs=90, **facts):
    columns = {"eval/accuracy": (EPOCHS[:epochs], LEVELLED[:epochs])}
    return make_run(unit="epoch", facts=facts, **columns)


@pytest.mark.parametrize(("size", "unit"), [(5, "epoch"), (400, "step"), (1_000_000, "step")])
@pytest.mark.parametrize("level", [3.1, -12.0])
def test_a_loss_that_never_moves(size, unit, level):
    (finding,) = warnings(make_run(unit=unit, **{"train/loss": flat(size, level)}))
    assert (finding.step, finding.until, finding.count) == (0, None, size)
    assert finding.headline.startswith("the loss stays near")
    assert not finding.details["frozen"]


def test_a_loss_that_stops_dead_after_a_small_drop():
    loss = np.concatenate(([10.8, 9, 8], flat(300, 7.3)))
    (finding,) = warnings(make_run(**{"train/loss": loss}))
    assert finding.line == line_of(3)


def test_a_frozen_loss_says_so():
    (finding,) = warnings(make_run(unit="epoch", **{"train/loss": [1.5] * 12}))
    assert finding.message == "loss is exactly 1.5 for 11 epochs"
    assert finding.details["frozen"]


def test_it_ends_where_the_loss_breaks():
    (finding,) = warnings(make_run(**{"train/loss": [*flat(300), *[np.nan] * 50]}))
    assert (finding.until, finding.count) == (300, 300)


@pytest.mark.parametrize(
    "columns",
    [
        {"train/loss": falling(500)},
        {"train/loss": flat(40)},
        {"train/loss": (np.arange(500) + 80_000, flat(500))},
        {"train/loss": np.random.default_rng(0).exponential(0.1, 50_000)},
        {"train/loss": flat(500), "eval/accuracy": np.linspace(0.4, 0.6, 500)},
        {"train/loss": flat(500), "train/lr": np.linspace(0, 1e-4, 500)},
        {"train/loss": np.linspace(3, 2.9, 500)},
        {"train/loss": [2.3, 9, *[87.3365] * 400]},
    ],
    ids=["learns", "short", "late", "diffusion", "score", "warm-up", "slow", "clamp"],
)
def test_what_is_no_plateau(columns):
    assert warnings(make_run(**columns)) == []


def test_an_adversarial_loss_may_be_flat():
    critic = make_series("train/d_loss", flat(500), kind="loss")
    assert warnings(make_run(critic, **{"train/loss": flat(500)})) == []


def test_a_resumed_run_may_be_flat():
    loss = make_series("train/loss", flat(500), np.arange(1, 501))
    assert warnings(make_run(loss, events=[make_event("resume", 0)])) == []


def test_convergence_is_one_info():
    loss = 0.3 + 2 * np.exp(-np.arange(100) / 5)
    (finding,) = plateau.check(make_run(unit="epoch", **{"train/loss": loss}))
    assert finding.severity == "info"


def test_convergence_at_once_is_not_told_as_all_of_the_run():
    (finding,) = plateau.check(make_run(**{"train/loss": 0.3 + 2 * np.exp(-np.arange(9000) / 5)}))
    assert finding.message.endswith("for nearly all of the run")


@pytest.mark.parametrize("target", [0.8, 80])
def test_short_of_a_target(target):
    (finding,) = warnings(levelled(target_accuracy=target))
    assert finding.headline == "accuracy levels off near 68%, short of the target of 80%"
    assert finding.guides[0].value == 0.8


def test_a_target_that_is_met_or_still_approached():
    assert warnings(levelled(target_accuracy=0.65)) == []
    assert warnings(levelled(12, target_accuracy=0.6)) == []


def test_a_loss_target_is_a_ceiling():
    columns = {"eval/loss": (EPOCHS, 2 - LEVELLED)}
    assert warnings(make_run(unit="epoch", facts={"target_loss": 1.0}, **columns))
    assert not warnings(make_run(unit="epoch", facts={"target_loss": 1.5}, **columns))


@pytest.mark.parametrize(
    ("epochs", "facts"), [(60, {}), (90, {"classes": 100}), (90, {"recipe_changed": True})]
)
def test_a_short_or_changed_run_is_not_held_to_its_recipe(epochs, facts):
    assert warnings(levelled(epochs, recipe="resnet50-imagenet", **facts)) == []


def test_a_recipe_is_read_from_the_log(tmp_path):
    lines = ["python resnet_ctl_imagenet_main.py --batch_size=1024 --train_epochs=90"]
    lines += [
        f"step {1252 * epoch} val_accuracy: {value:.4f}"
        for epoch, value in zip(EPOCHS, LEVELLED, strict=True)
    ]
    (path := tmp_path / "train.log").write_text("\n".join(lines) + "\n")
    with open_log(path) as log:
        (run,) = assemble(Parser(Options()).read(log))
    (finding,) = warnings(run)
    assert finding.headline.endswith("short of the 75.9% that ResNet-50 reaches on ImageNet")
    assert finding.message.endswith("assumed from the name of the script on line 1)")
    assert finding.details["recipe"] == "resnet50-imagenet"


def test_every_recipe_that_a_log_can_name_is_known():
    facts = [{**pattern.fact, **pattern.expect} for pattern in built_in()["recipes"].patterns]
    assert {fact["recipe"] for fact in facts if "recipe" in fact} <= set(recipes())
    assert all(recipe.epochs or recipe.steps for recipe in recipes().values())


def test_a_longer_schedule_is_not_held_to_its_recipe_midway():
    assert warnings(levelled(recipe="resnet50-imagenet", planned_epochs=90))
    assert not warnings(levelled(recipe="resnet50-imagenet", planned_epochs=300))


def test_unnumbered_entries_that_are_each_evaluated_are_epochs():
    train = {"train/loss": flat(10)}
    assert not warnings(make_run(unit="entry", **train))
    assert warnings(make_run(unit="entry", **train, **{"eval/loss": flat(10)}))


def test_a_loss_that_creeps_down_gets_longer_to_start():
    assert not warnings(make_run(**{"train/loss": np.linspace(3.1, 3.08, 200)}))
    assert warnings(make_run(**{"train/loss": np.linspace(3.1, 3.08, 800)}))


def test_a_low_error_rate_shows_a_good_model():
    error = make_series("eval/error", flat(20, 0.04), kind="error_rate")
    assert not warnings(make_run(error, unit="epoch", **{"train/loss": flat(20, 0.2)}))


def test_convergence_is_measured_in_steps():
    steps = [*range(0, 3000, 300), *range(3000, 3060)]
    assert not list(
        plateau.check(make_run(**{"eval/loss": (steps, [*range(14, 4, -1), *[4] * 60])}))
    )


def test_noise_hides_no_gain_once_the_gradient_has_vanished():
    steps, loss = np.arange(40) * 10, flat(40, noise=0.1)
    vanished = np.append([1e-4, 1e-11], np.zeros(38))
    found = [
        warnings(make_run(**{"train/loss": (steps, loss), "train/grad_norm": (steps, norm)}))
        for norm in (vanished, np.ones(40), np.zeros(40))  # a constant 0 was never computed
    ]
    assert list(map(len, found)) == [1, 0, 0]


@pytest.mark.parametrize(("epochs", "count"), [(3.0, 1), (1.5, 0)])
def test_a_few_entries_may_span_whole_epochs(epochs, count):
    loss = 40 + np.random.default_rng(0).normal(0, 0.05, 18)
    series = make_series("train/loss", loss, epoch=np.linspace(epochs / 18, epochs, 18))
    assert len(list(plateau.check(make_run(series, unit="entry")))) == count
