"""What a log shows around the beginning of a fault, as evidence for one cause or another.

A clue gives the words that cite it, or True where it holds and there is nothing worth citing.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mpdiag.diagnosis.precision import scaler_works
from mpdiag.diagnosis.scene import Scene, Seen
from mpdiag.rules.shared.chance import uniform_loss
from mpdiag.rules.shared.stats import first, median, noise
from mpdiag.wording import number

CLUES: dict[str, Callable[[Scene], Seen]] = {}

_SOON = 3  # values; what happens within so few of an event is taken to come with it
_HIGH_RATE = 0.5  # plain SGD is seldom run above 0.1, and Adam far below
_TINY_RATE = 1e-6  # even the fine-tuning of large models starts above this
_GENTLE_RATE = 1e-5  # below this, no usual optimizer's step wrecks a model
_HUGE_LOSS = 300  # no cross-entropy starts near this


def holds(scene: Scene, condition: str) -> Seen:
    """Whether a condition of causes.toml holds."""
    if condition not in scene.seen:
        scene.seen[condition] = _test(scene, condition)
    return scene.seen[condition]


def _test(scene: Scene, condition: str) -> Seen:
    if condition in CLUES:
        return CLUES[condition](scene)
    source, _, wanted = condition.partition(":")
    if not wanted:
        return any(finding.rule == condition for finding in scene.chain)
    name, _, value = wanted.partition("=")
    found = (scene.run.facts if source == "fact" else scene.root.details).get(name)
    return str(found) == value if value else bool(found)


def clue(test: Callable[[Scene], Seen]) -> Callable[[Scene], Seen]:
    CLUES[test.__name__.replace("_", "-")] = test
    return test


@clue
def first_value(scene: Scene) -> Seen:
    if scene.loss and scene.shows_start and scene.row == 0 and not eval_only(scene):
        value = scene.loss.value[0]
        is_broken = scene.root.rule == "saturated-loss" or not math.isfinite(value)
        return not is_broken or f"the first logged loss is already {number(value)}"
    return None


@clue
def before_any_update(scene: Scene) -> Seen:
    is_broken = scene.root.rule in ("nan-onset", "saturated-loss") and first_value(scene)
    is_batch = scene.run.unit != "epoch" and not scene.run.facts.get("running_mean")
    return bool(is_broken) and is_batch and scene.run.unit == "step" and scene.step <= 1


@clue
def climbed_early(scene: Scene) -> Seen:
    if not (scene.loss and scene.shows_start and holds(scene, "divergence")):
        return None
    is_early = scene.row <= _SOON or (scene.run.unit == "step" and scene.step <= 50)
    return is_early and "the loss climbed almost from the start"


@clue
def late(scene: Scene) -> Seen:
    return scene.row >= 20 and not climbed_early(scene)


@clue
def warmed_up(scene: Scene) -> Seen:
    is_far_in = late(scene) or (scene.run.unit == "step" and scene.step > 1000 and scene.row > 0)
    return is_far_in and not rate_peaked(scene)


@clue
def huge_start(scene: Scene) -> Seen:
    if scene.loss and scene.shows_start and _HUGE_LOSS < scene.loss.value[0] < math.inf:
        return f"the first loss is already {number(scene.loss.value[0])}"
    return None


@clue
def early_jump(scene: Scene) -> Seen:
    if not (scene.loss and scene.shows_start):
        return None
    head = scene.loss.value[:10]
    peak, level = np.fmax.reduce(head, initial=0), median(scene.loss.value[-50:])
    return bool(peak > 3 * level > 0) and f"the loss was as high as {number(peak)} at the start"


@clue
def sudden(scene: Scene) -> Seen:
    if not scene.loss or scene.row < 2 or eval_only(scene):
        return None
    before = scene.loss.value[max(scene.row - 20, 0) : scene.row]
    if not before[-1] <= 2 * abs(median(before)):
        return None
    where = scene.run.where(scene.loss.step[scene.row - 1])
    return f"the loss did not climb first, and was still {number(before[-1])} at {where}"


@clue
def loss_held(scene: Scene) -> Seen:
    values = scene.since(scene.loss)[:_SOON]
    is_sound = len(values) == _SOON and np.isfinite(values).all() and values.all()
    return bool(is_sound) and "the loss was still finite as the scale sank"


@clue
def passed(scene: Scene) -> Seen:
    return all(finding.until is not None for finding in scene.chain)


@clue
def lone_spike(scene: Scene) -> Seen:
    return scene.root.details.get("spikes") == 1


@clue
def many_spikes(scene: Scene) -> Seen:
    spikes = scene.found("loss-spike")
    count = int(spikes.details.get("spikes", 0)) if spikes else 0
    return count >= _SOON and f"the loss spiked {count:,} times"


@clue
def eval_only(scene: Scene) -> Seen:
    if not (scene.root.metric or "").startswith("eval/") or not scene.loss:
        return None
    later = scene.since(scene.loss)
    is_sound = len(later) > 0 and np.isfinite(later).all() and later.all()
    return bool(is_sound) and "the train loss stays finite"


@clue
def zero_loss(scene: Scene) -> Seen:
    return scene.root.details.get("clamp") == "zero"


@clue
def real_zero(scene: Scene) -> Seen:
    """A loss of 0 that is neither a NaN in disguise nor the mean of no steps."""
    is_skipping = holds(scene, "loss-scale-collapse") or rate_froze(scene)
    return zero_loss(scene) and not scene.root.details.get("hides_nan") and not is_skipping


@clue
def above_chance(scene: Scene) -> Seen:
    classes, values = scene.root.details.get("classes"), scene.since(scene.loss)
    if not classes or len(values) < _SOON:
        return None
    guess, level = uniform_loss(scene.run, int(classes)), median(values)
    # Even a dead network learns its output biases, and so comes down to this.
    is_above = guess + min(0.15 * guess, max(0.01 * guess, 4 * noise(values))) < level < 2 * guess
    return is_above and f"the loss stays above the {number(guess)} of an even guess"


@clue
def zero_loss_and_gradient(scene: Scene) -> Seen:
    is_empty = real_zero(scene) and gradient_zero(scene)
    return is_empty and "the loss and the gradient norm are both exactly 0"


@clue
def rate_unknown(scene: Scene) -> Seen:
    return not scene.run.get("train", "lr")


@clue
def rate_high(scene: Scene) -> Seen:
    rate = scene.until_now("lr") or scene.run.get("train", "lr")
    peak = np.fmax.reduce(rate.value, initial=0) if rate else 0
    return bool(peak >= _HIGH_RATE) and f"the rate is {number(peak)}"


@clue
def rate_tiny(scene: Scene) -> Seen:
    rate = scene.run.get("train", "lr")
    peak = np.fmax.reduce(rate.value, initial=0) if rate else 0
    return bool(0 < peak < _TINY_RATE) and f"the rate is never above {number(peak)}"


@clue
def rate_gentle(scene: Scene) -> Seen:
    rate = scene.until_now("lr")
    return bool(rate and 0 < rate.value.max() < _GENTLE_RATE)


@clue
def rate_peaked(scene: Scene) -> Seen:
    rate = scene.until_now("lr")
    if not rate or rate_gentle(scene) or not rate.value[-1] > 1.5 * rate.value[0] >= 0:
        return None
    now, peak = rate.value[-1], rate.value.max()
    reached = rate.step[first(rate.value >= 0.95 * peak) or 0]
    if not (now >= 0.8 * peak and scene.step - reached <= (reached - rate.step[0]) / 2):
        return None
    later = scene.since(scene.run.get("train", "lr"))
    if later.max(initial=0) > 1.05 * peak or (len(later) <= 1 and now > rate.value[-2]):
        return f"the rising rate had reached {number(now, 3)}"
    return f"the rate had just peaked at {number(peak, 3)}"


@clue
def rate_jumped(scene: Scene) -> Seen:
    rate = scene.run.get("train", "lr")
    if not rate:
        return None
    row = int(rate.step.searchsorted(scene.step, "right"))
    # A warm-up's first values multiply too, and go on rising.
    near = rate.value[max(row - _SOON - 1, 0) : row + 1]
    jump = first((near[1:] > 3 * near[:-1]) & (near[:-1] > 0))
    if jump is None or row <= 2 * _SOON:
        return None
    return f"the rate had just jumped from {number(near[jump], 3)} to {number(near[jump + 1], 3)}"


@clue
def rate_decayed(scene: Scene) -> Seen:
    rate = scene.until_now("lr")
    if rate and 0 < rate.value[-1] < rate.value.max() / 5:
        return f"the rate had already decayed to {number(rate.value[-1], 3)}"
    return None


@clue
def rate_froze(scene: Scene) -> Seen:
    """A scheduler that waits for the optimizer shows the skips that nothing else prints."""
    rate = scene.run.get("train", "lr")
    later = scene.since(rate)[1:]
    if not rate or len(later) < _SOON or np.ptp(later) or rate.zero_below:
        return None
    before = rate.value[: -len(later)][-_SOON - 1 :]
    was_moving = len(before) > _SOON and np.diff(before[:-1]).all()
    is_frozen = was_moving or not rate.value.any()
    return bool(is_frozen) and "the learning rate stands still, as when a scaler skips every step"


@clue
def just_resumed(scene: Scene) -> Seen:
    resumes = [
        event.line for event in scene.run.happened("resume") if event.line <= scene.root.line
    ]
    if not resumes or not scene.loss:
        return None
    between = np.count_nonzero(scene.loss.line[: scene.row] >= resumes[-1])
    return (
        bool(between <= 1) and f"it began right after the resume on {scene.run.cite(resumes[-1])}"
    )


@clue
def gradient_rose(scene: Scene) -> Seen:
    """Only a rise that came first is evidence: any large loss has a large gradient."""
    norm = scene.until_now("grad_norm")
    if not norm or scene.root.rule == "gradient-explosion":
        return None
    norm = norm.take(slice(-200, None))
    norm = norm.take(np.isfinite(norm.value))
    usual = median(norm.value[: len(norm) // 2])
    calm = first(norm.value[::-1] < 3 * usual)
    if len(norm) < 4 or not calm or not norm.value[-calm:].max() > 5 * usual > 0:
        return None
    rose = (
        f"the gradient norm rose from {number(usual, 3)} to {number(norm.value[-calm:].max(), 3)}"
    )
    began = norm.step[-calm]
    return bool(began < scene.step) and f"{rose}, beginning {scene.ago(began)}"


@clue
def gradient_first(scene: Scene) -> Seen:
    norm, loss = scene.until_now("grad_norm"), scene.until_now("loss")
    if not norm or not loss or scaler_works(scene.run):
        return None
    is_first = np.isnan(norm.value[-1]) and np.isfinite(loss.value[-1]) and loss.value[-1] != 0
    # A window's mean hides the NaNs that were filtered out of it.
    is_sure = is_first and not scene.run.facts.get("nan_as_zero")
    return bool(is_sure) and "the gradient was NaN while the loss was still finite"


@clue
def gradient_zero(scene: Scene) -> Seen:
    norms = scene.since(scene.run.get("train", "grad_norm"))[1:]
    return len(norms) > 0 and not norms.any() and "the gradient norm is exactly 0"


@clue
def eval_repeats(scene: Scene) -> Seen:
    loss = scene.run.get("eval", "loss")
    if not loss or len(loss) < _SOON or np.ptp(loss.value) != 0:
        return None
    is_rounded = float(f"{loss.value[0]:.4g}") == loss.value[0]
    return not is_rounded and f"the eval loss is exactly {number(loss.value[0], 7)} every time"


@clue
def accuracy_holds(scene: Scene) -> Seen:
    return bool(scene.root.details.get("accuracy_holds")) and "the eval accuracy has not fallen"


@clue
def one_rank(scene: Scene) -> Seen:
    rank = scene.detail("rank")
    return rank is not None and f"rank {rank} showed it while the others were still finite"


@clue
def one_component(scene: Scene) -> Seen:
    name = scene.detail("component")
    return name is not None and f"`{name}` broke while the other terms were sound"


@clue
def fp16(scene: Scene) -> Seen:
    precision = scene.precision
    if not precision or precision.name != "fp16":
        return None
    return f"the run is in fp16{precision.citation}"


@clue
def scaled(scene: Scene) -> Seen:
    return scaler_works(scene.run)


@clue
def train_accuracy(scene: Scene) -> Seen:
    return bool(scene.run.of_kind("accuracy", "train")) and "accuracy is among the train outputs"


@clue
def memory_grew(scene: Scene) -> Seen:
    growth = scene.found("memory-growth")
    return growth is not None and (growth is scene.root or growth.message)


@clue
def waits_for_data(scene: Scene) -> Seen:
    wait = scene.found("data-wait")
    return wait is not None and not wait.details.get("from_start") and wait.headline


@clue
def trained_a_while(scene: Scene) -> Seen:
    is_far_in = scene.row >= 2 * _SOON or (scene.run.unit == "step" and scene.step >= 100)
    if not is_far_in or not math.isfinite(scene.step):
        return None
    return f"every batch up to {scene.run.where(scene.step)} had gone through"
