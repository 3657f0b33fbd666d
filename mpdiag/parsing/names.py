"""What the names in a log mean: `val_loss`, `Acc@1`, `gnorm`, `Global Step`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from mpdiag.parsing.records import Split

# The kinds for which one series of each split plays the part, and gives the table its `metric`.
ROLES = ("loss", "accuracy", "lr", "grad_norm", "loss_scale", "throughput")
KINDS = (
    *ROLES,
    *("score", "error_rate", "perplexity", "step_time", "data_time", "memory", "skipped"),
    *("other", "ignore"),
)
# A line that holds one of these reports on the model, and so is no configuration dump.
RESULTS = frozenset({"loss", "accuracy", "score", "error_rate", "perplexity"})


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TRAIN = _set("train training tr trn trained trainset")
_EVAL = _set(
    "val valid validation validate validating vali va vld dev eval evaluation evaluate evaluating"
    " evaluated validated tested"
    " test testing te tst testset valset holdout"
)
# Words that make a name a setting, or a record of some earlier moment.
_NOT_MEASURED = _set(
    "weight weights coef coeff coefficient lambda factor mult multiplier type goal target"
    " threshold thresh decay best highest lowest max min maximum minimum base initial init warmup"
    " patience window interval freq frequency every gamma alpha beta smoothing previous prev"
    " mul std stddev var variance count size margin eps epsilon clip clipping power"
    " classes labels ratio thresholds scheduler schedule"
    " start end drop limit tolerance delta expected baseline improvement old peak"
)
# Words that leave a loss or an accuracy the whole of what it is.
_PLAIN = _set(
    "total tot overall avg avr ave average averaged mean running batch minibatch mini step iter"
    " epoch current cur curr lm main value final per sample reduced on set data the of for this"
    " metrics metric losses model all top 1 categorical sparse binary classification last"
    " function func fn so far"
)
_LOSSES = _set("nll xent crossentropy ce bce celoss criterion objective errd errg")
# Regression errors stand in for the loss only in a log that names none.
_ERRORS = _set("mse rmse mae l1 l2")
_STAND_INS = _ERRORS | _set("bpc bpb bpd")
_DISTANCES = _ERRORS | _set("box bbox loc giou iou")
_SCORES = _set(
    "map ap miou iou dice f1 fscore auc auroc bleu rouge psnr ssim precision recall reward ndcg"
    " mrr r2 macc aacc"
)
_RATES = _set(
    "throughput ips wps tps fps sps ups tflops speed tgs imgs/s img/s it/s tok/s samples/s"
)
_TRANSLATED = dict(
    pair.split(":")
    for pair in _set(
        "训练:train 验证:val 测试:test 损失:loss 准确率:accuracy 正确率:accuracy 精度:accuracy"
        " 学习率:lr 平均:mean 集:set 轮:epoch 次数:step 迭代:iter"
    )
)
_TRANSLATION = re.compile("|".join(_TRANSLATED))
_WORD = re.compile(r"m(?:AP|IoU|Acc)|aAcc|IoU|[FRLfrl][12](?!\d)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_GLUED = re.compile(r"(train|valid|val|test|eval|dev|avg|total)(loss|acc|accuracy|err|error|ppl)")


# Tiers. Among series of one kind, the lowest plays the role: `loss`, then `box_loss`, then `mse`.
WHOLE, PART, STAND_IN = range(3)


class Meaning(NamedTuple):
    kind: str | None = None
    split: Split | None = None
    tier: int = WHOLE
    stem: str = ""  # the name less its split, by which train and eval series pair up


@lru_cache(maxsize=1 << 14)
def words_of(name: str) -> tuple[str, ...]:
    translated = _TRANSLATION.sub(lambda match: f" {_TRANSLATED[match[0]]} ", name)
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(translated)):
        glued = _GLUED.fullmatch(word)
        words += glued.groups() if glued else [word]
    return tuple(words)


def split_of(word: str) -> Split | None:
    if word in _EVAL:
        return "eval"
    # Any order of the inner letters: "trian" is a common slip.
    return "train" if word in _TRAIN or (word[0] == "t" and sorted(word) == list("ainrt")) else None


@lru_cache(maxsize=1 << 14)
def meaning_of(name: str) -> Meaning:
    splits = {split_of(word) for word in words_of(name)}
    split: Split | None = "eval" if "eval" in splits else "train" if "train" in splits else None
    words = [word for word in words_of(name) if not split_of(word)]
    kind, tier = (None, WHOLE) if name == "ERROR" else _classify(words, name.lower())  # a log level
    if kind in ("lr", "grad_norm", "loss_scale"):
        split = "train"
    return Meaning(kind, split, tier, "_".join(words))


def kind_of(name: str) -> str | None:
    return meaning_of(name).kind


def is_measured(name: str) -> bool:
    """False for settings (`loss_weight`, `base_lr`) and records (`best_acc`)."""
    return kind_of(name) is not None or _NOT_MEASURED.isdisjoint(words_of(name))


def is_distance(name: str) -> bool:
    """Whether a loss is a regression's or a box's, and so knows no classes."""
    return not _DISTANCES.isdisjoint(words_of(name))


def _classify(words: list[str], name: str) -> tuple[str | None, int]:
    has, text = set(words), " ".join(words)
    if has & {"mem", "memory", "vram", "ram"} and "loss" not in has:
        return "memory", WHOLE
    if has & _NOT_MEASURED:
        return None, WHOLE

    def tier(*own: str) -> int:
        return WHOLE if has <= _PLAIN | set(own) else PART

    if re.search(r"\b(loss|grad|amp|gradient) ?scaler?$|^(cur |current )?scaler?$|^lscale$", text):
        return "loss_scale", WHOLE
    if has & {"ppl", "perplexity"}:
        return "perplexity", tier("ppl", "perplexity")
    if has & {"time", "runtime", "elapsed", "eta", "latency"} or text in ("data", "dt", "ms batch"):
        if has & {"data", "reader", "load", "loading"}:
            return "data_time", WHOLE
        per_step = has & {"step", "iter", "iteration", "batch"} or name in ("time", "dt")
        kind = "step_time" if per_step and "total" not in has else None
        return kind, PART if text == "time" else WHOLE
    if re.search(r"\b(grads?|gradients?|g) ?(l2 )?norms?\b|^(grdn|gn|grad|norm|total norm)$", text):
        return "grad_norm", tier("grad", "gradient", "norm", "gnorm", "global")
    if has & {"accuracy", "acc", "accu", "accur", "prec", "top"} and not has & {"steps", "grad"}:
        rank = re.search(r"\b(?:top|acc|accuracy|prec|k) (k|\d+)\b", text)
        if has & {"err", "error"}:
            return "error_rate", PART if rank and rank[1] != "1" else WHOLE
        if rank and rank[1] != "1":
            return None if words == ["top", "k"] else "score", PART
        if not rank and has.isdisjoint({"accuracy", "acc", "accu", "accur"}):
            return ("score", PART) if "prec" in has else (None, WHOLE)
        if words[-1] != "loss":
            return "accuracy", tier("accuracy", "acc", "accu", "prec")
    if any(word.startswith("loss") or word.endswith("loss") for word in has - {"gloss"}):
        return "loss", tier("loss")
    if (
        has & _LOSSES
        or re.match(r"l_[a-z]", name)
        or "cross entropy" in text
        or text in ("err d", "err g")
    ):
        return "loss", PART
    if "cost" in has and tier("cost") == WHOLE and "batch" not in has:
        return "loss", PART
    if has & {"lr", "lrate", "learningrate"} or re.search(r"\blearn(ing)? rate", text):
        return "lr", tier("lr", "learning", "rate")
    if (
        (has & _RATES and has.isdisjoint({"up", "total"}))
        or re.search(r"/s(ec(ond)?)?\b", name)
        or re.search(r"\bper sec", text)
    ):
        return "throughput", PART if has & {"avg", "running", "tflops"} else WHOLE
    if has & {"err", "error"} and has <= _PLAIN | {"err", "error", "rate", "0"}:
        return "error_rate", WHOLE
    if has & _STAND_INS or re.search(r"mean (squared|absolute) error", text):
        return "loss", STAND_IN
    if has & _SCORES:
        return "score", tier(*_SCORES)
    return ("skipped", WHOLE) if "skipped" in has else (None, WHOLE)


_STEP = _set("step iter iteration it itr update updates gstep timestep timesteps")
_EPOCH = _set("epoch episode epch ep epo e pass round")
_BATCH = _set("batch minibatch batchid")
_PLURALS = {"steps": "step", "iters": "step", "iterations": "step", "epochs": "epoch"}
_PLURALS |= {"batches": "batch"}
INDEX_WORDS = _set("idx id index num no number nr")
_NOT_A_COUNT = _NOT_MEASURED | _set(
    "per skipped nan micro ppo inner accum accumulation save log ms s sec time loss acc lr"
    " accuracy resume sub local last stop n this sgd"
)

# A line of only these and a split, such as "Running evaluation", heads a section.
HEADING_WORDS = _set(
    "results result running run start starting started begin begins beginning on the model set"
    " in error dataset phase stage mode now metrics summary stats performance epoch of"
)
SPLIT_WORDS = sorted(_TRAIN | _EVAL)
# Every name that means something holds one of these.
TELLING_WORDS = sorted(
    (_LOSSES | _STAND_INS | _SCORES | _RATES | _STEP | _EPOCH | _BATCH)
    | _set(
        "loss cost acc accu prec top err error ppl perplexity lr rate scale norm grad grdn gn /s"
    )
    | _set("/sec second sec skipped entropy")
)
FOREIGN_WORDS = [word for word, same in _TRANSLATED.items() if same not in ("mean", "set")]


@lru_cache(maxsize=1 << 14)
def counter_of(name: str) -> str | None:
    """Which of `records.COUNTERS` a name stands for."""
    words = words_of(name)
    if len(words) > 1 and words[-1] in INDEX_WORDS:
        words = words[:-1]
    if not words:
        return None
    if words in (("timestamp",), ("wall", "time"), ("walltime",)):
        return "time"
    *before, last = words
    if last == "rank" and set(before) <= {"global", "local"}:
        return "rank"
    if not _NOT_A_COUNT.isdisjoint(before) or (len(last) <= 2 and before and last != "ep"):
        return None
    if last in _PLURALS:
        return _PLURALS[last] if set(before) <= {"global", "current", "train"} else None
    if last in _STEP:
        return "step"
    return "epoch" if last in _EPOCH else "batch" if last in _BATCH else None
