import io
from itertools import pairwise

import pytest
from reading import PARSER, run_of, steps, values

import mpdiag
from mpdiag.live.ledger import Ledger
from mpdiag.options import Options
from mpdiag.parsing.parser import Parser
from mpdiag.parsing.samples import REACH
from mpdiag.runs.assemble import assemble

LOSSES = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]
LABELS = [
    "Response:",
    "---------- Question: how many pears?",
    "**Completion 2:**",
    "[response] Let us see.",
    "12:00:01 INFO Generated text: once upon a time",
    "===== Sample 3 =====",
    "<think>",
    "<|im_start|>assistant",
    "┃ Prompt   ┃ Completion   ┃",
    "Sample at step 20: 12 pears were left",
]


def answer(n):
    return [
        "Step 1: Count the pears.",
        f"**Step 2:** Subtract {n} from 40",
        f"Step 2: Take {n} ripe pears away",
        f"Step 2: Weigh {n} crates.",
        f"Total cost = {n} * 3 = {3 * n}",
        "- Cost of a crate: $2.50",
        f"Cost per pear = {n} / 4 = {n / 4}",
        f"She sells at a loss of {n} dollars.",
        f"Step 3: Loss = 90 - 8{n}.5 = 4.5",
        f"### Step {3 + n % 4}",
    ]


def log(label, prefix=""):
    lines = []
    for n, loss in enumerate(LOSSES):
        lines += label, *answer(n), f"{{'loss': {loss}, 'epoch': 0.0{n}}}"
    return [prefix + line for line in lines]


@pytest.mark.parametrize("label", LABELS)
def test_a_sample_gives_no_series_and_no_steps(label):
    run = run_of(log(label))
    assert [series.label for series in run.series] == ["train/loss"]
    assert (values(run, "train/loss"), steps(run)) == (LOSSES, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("prefix", ["(Runner pid=77) ", "[rank0]: ", "2026-03-01T10:00:00Z "])
def test_a_prefix_on_every_line_does_not_end_a_sample(prefix):
    assert len(run_of(log("Response:", prefix)).series) == 1


@pytest.mark.parametrize(
    "own",
    [
        ["Epoch {n}", "loss: 0.{n}"],
        ["Step {n}", "loss: 0.{n}"],
        ["step {n}: train 2.{n}, val 3.{n}"],
        ["Step {n}: cost = 0.{n}"],
        ["IoU Score: 0.{n}"],
        ["Accuracy: {n}1%"],
        ["Accuracy: {n} / 10 = 0.{n}"],
        ["Test set", "mse 0.{n}"],
        ["Step  Loss", "{n}  0.{n}"],
        ["轮 {n} 损失 0.{n}"],
        ["loss 0.{n}", "Results on the dev set:", "loss 1.{n}", "Training the model..."],
        ["Train MSE: nan. Test MSE: nan."],
        ["step loss acc", "{n} 0.{n} 0.5"],
        ["After {n}0 steps, the cost is 2.{n}"],
        ["Episode {n} Reward: {n} Length: 7"],
        ["The total loss is {n}00"],
        ["===== Step {n}0 =====", "loss 0.{n}", "scale: 65536"],
        ["loss=0.{n}", "Saved checkpoint to out/{n}.pt"],
        [" {n}0%|##  | {n}/10 [00:0{n}<00:09, 1.5it/s]", "loss = nan"],
    ],
)
def test_the_logs_own_lines_are_read_after_a_sample(own):
    def read(between):
        lines = [part for n in range(1, 7) for line in own for part in (*between, line.format(n=n))]
        run = run_of(lines)
        series = [(s.label, s.step.tolist(), s.value.tolist()) for s in run.series]
        return repr((series, [event.kind for event in run.events]))

    assert read(["Response:", "Step 4: add the 3 pears"]) == read(["", ""])


def test_a_long_sentence_is_text_with_no_label_and_opens_no_sample():
    sentence = "A farmer takes his pears to the market and sells them at a loss of 12 dollars."
    run = run_of([sentence, "The cost is 30", "The cost is 20"])
    assert [(series.name, series.value.tolist()) for series in run.series] == [("cost", [30, 20])]


def test_a_crash_in_the_middle_of_a_sample_is_found():
    text = "\n".join([*log("Response:"), "Response:", "Step 1: Count", "Killed", ""])
    (finding,) = mpdiag.analyze(io.BytesIO(text.encode())).findings
    assert (finding.rule, finding.line) == ("crash", 75)


def test_a_name_of_the_users_ends_a_sample():
    lines = [line for n in (9, 8, 7) for line in ("Prompt: a tale", f"energy {n}")]
    run = run_of(lines, Parser(Options(metrics={"energy": "loss"})))
    assert values(run, "train/loss") == [9, 8, 7]


@pytest.mark.parametrize(("filler", "series"), [(REACH - 20, 1), (REACH, 2)])
@pytest.mark.parametrize("size", [7, 1000, 10**6])
def test_a_sample_reaches_as_far_wherever_the_text_is_cut(filler, series, size):
    text = (
        b"loss 0.5\nResponse:\n"
        + b"pears and plums\n" * (filler // 16)
        + b"the cost is 30\nloss 0.4\n"
    )
    ledger, cuts = Ledger(PARSER), sorted({0, 20, len(text) - 30, *range(len(text), 0, -size)[:9]})
    for start, end in pairwise(cuts):
        ledger.add([text[start:end]])
    (run,) = assemble(ledger.everything())
    assert len(run.series) == series
