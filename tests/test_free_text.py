import base64
import json
import math
import random
import string
import uuid

import pytest
from reading import PARSER, run_of, values

from mpdiag.options import Options
from mpdiag.parsing import formats
from mpdiag.parsing.parser import Parser
from mpdiag.parsing.plans import Planner
from mpdiag.parsing.shapes import Shapes


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=6))


def words(rng):
    return " ".join(word(rng) for _ in range(rng.randrange(2, 9)))


def sentence(rng):
    return " ".join(word(rng) for _ in range(7))


LINES = {
    "any name": lambda rng, n: f"step {n} loss 0.{n} story: {sentence(rng)} 12 {words(rng)}",
    "any cell": lambda rng, n: f"step {n} | gold: {n} {sentence(rng)} | loss 0.{n}",
    "any key": lambda rng, n: json.dumps({"gold": f"{sentence(rng)} {n}.5 km", "loss": n / 1000}),
    "any list": lambda rng, n: f"step {n} loss 0.{n} tokens={sentence(rng).split()}",
    "any path": lambda rng, n: f"step {n} video=/data/{word(rng)}/{word(rng)} loss 0.{n}",
    "no name": lambda rng, n: f"12:00:01 INFO step {n} loss 0.{n} {sentence(rng)}",
    "last cell": lambda rng, n: f"step {n}|loss 0.{n}| {sentence(rng)}",
    "no spaces": lambda rng, n: json.dumps(
        {"loss": n / 1000, "gold": "".join(rng.choices("山川日月木水火土", k=9))},
        ensure_ascii=n % 2,
    ),
    "hash": lambda rng, n: f"[{rng.getrandbits(96):024x}] step={n} loss=0.{n}",
    "capitals": lambda rng, n: f"STEP {n} LOSS 0.{n} ID: {rng.getrandbits(96):024X}",
    "token": lambda rng, n: (
        f"step {n} etag={base64.b64encode(rng.randbytes(48)).decode()} loss 0.{n}"
    ),
    "uuid": lambda rng, n: f"step {n} {uuid.UUID(int=rng.getrandbits(128))} loss 0.{n}",
    "id": lambda rng, n: f"step={n} request_id={word(rng)}{n}Zq loss=0.{n}",
    "file": lambda rng, n: f"step {n} {word(rng)}/x{n}y300.jpg loss 0.{n}",
    "shard": lambda rng, n: f"step {n} {word(rng)}.tfrecords loss 0.{n}",
    "url": lambda rng, n: f"step={n} url=s3://{word(rng)}/{word(rng)} loss=0.{n}",
    "quoted": lambda rng, n: f"step {n} prompt='{words(rng)} x = {n}' loss 0.{n}",
    "bare": lambda rng, n: f"step {n} | sample: {words(rng)} | loss 0.{n}",
    "last": lambda rng, n: f"step {n} loss 0.{n} text: it is not what we {words(rng)}",
    "two": lambda rng, n: f"step {n} loss 0.{n} REF: {words(rng)} HYP: {words(rng)}",
    "list": lambda rng, n: f"step {n} loss 0.{n} ids={words(rng).split()}",
    "json": lambda rng, n: json.dumps(
        {"step": n, "completion": f'"{words(rng)}" lr: 5', "loss": n / 1000}
    ),
}


@pytest.mark.parametrize("kind", LINES)
def test_free_text_beside_a_loss_makes_no_shapes_and_no_series(kind):
    rng = random.Random(0)
    lines = [LINES[kind](rng, n) for n in range(100, 300)]
    free_text = Planner(list(formats.built_in().values()), {}).free_text
    assert len(Shapes("\n".join([*lines, ""]).encode(), free_text).distinct) <= 2
    (loss,) = run_of(lines).series
    assert loss.value.tolist() == [n / 1000 for n in range(100, 300)]


@pytest.mark.parametrize(
    "line",
    [
        "step 1 loss 0.5 target: a cat, grad_norm nan",
        "step 1 loss 0.5 | output: some text grad_norm NaN | lr 0.1",
        "step 1 loss 0.5 file=a.png grad_norm=nan",
        "step 1 loss 0.5 grad_norm_id=nan lr 0.1",
        "step 1 | loss 0.5 | grad_norm_text: nan  | lr 0.1",
        "{'step': 1, 'loss': 0.5, 'grad_norm_text': 'nan'}",
        "step 1 loss 0.5 sample: a cat, grad_norm nan (skipped)",
    ],
)
def test_a_nan_is_never_part_of_free_text(line):
    run = run_of([line])
    assert [math.isnan(s.value[0]) for s in run.series if "grad_norm" in s.name] == [True]


@pytest.mark.parametrize(
    "rest",
    [
        "note: we will now go on with lr 0.25",
        "note: we will now go on with kl: 0.25 as it's set",
        "| this is the mean over all ranks, kl 0.25",
        'note="we will now go on with lr 0.25"',
        'note="some words", "kl": 0.25, "more": "and a few words more"',
    ],
)
def test_a_value_in_or_after_a_sentence_is_read(rest):
    assert [s.value[0] for s in run_of([f"step 1 loss 0.5 {rest}"]).series] == [0.5, 0.25]


@pytest.mark.parametrize("name", ["msg", "title"])
def test_a_sentence_that_names_the_split_is_read(name):
    run = run_of([json.dumps({name: "finished validation for this epoch", "loss": 0.5})])
    assert values(run, "eval/loss") == [0.5]


def test_a_sentence_that_tells_of_an_event_is_read():
    run = run_of(["step 1 | loss 0.5 | that is good, so saving checkpoint to out/best"])
    assert [event.details["path"] for event in run.events] == ["out/best"]


@pytest.mark.parametrize(
    "rest",
    [
        "sample: I gave it 3 stars and my sister put it in her top 10 of the year",
        "We have apples 3 and a pear.",
        "Room 101 is the one!",
    ],
)
def test_a_number_in_a_sentence_is_no_value(rest):
    assert [series.name for series in run_of([f"step 1 loss 0.5 {rest}"]).series] == ["loss"]


def test_a_remark_on_a_loss_gives_no_value():
    remark = "Then loss 87.3 comes and I do not know why it is so"
    assert values(run_of(["step 1 loss 0.5", remark]), "train/loss") == [0.5]


def test_a_text_that_holds_the_only_result_is_read():
    run = run_of(json.dumps({"output": f"step {n} loss 0.{n}"}) for n in (1, 2))
    assert values(run, "train/loss") == [0.1, 0.2]


@pytest.mark.parametrize("rest", ["acc: 0.5", " tokens 123456789", " lr 1.00000000e-05"])
def test_long_numbers_are_no_hashes(rest):
    run = run_of([f"step 1 loss: 0.12345678{rest}"])
    assert (values(run, "train/loss"), len(run.series)) == ([0.12345678], 2)


def test_an_event_keeps_the_text_that_its_shape_leaves_out():
    run = run_of(["step 1 loss 0.5", "val_loss improved, saving model to out/5f3a9c0d1e/best"])
    assert [event.details["path"] for event in run.events] == ["out/5f3a9c0d1e/best"]


@pytest.mark.parametrize("value", ["tensor(2.25)", "2.25sec", '"2.25"', "'2.25%'"])
@pytest.mark.parametrize("name", ["aux_id", "aux_source"])
def test_a_value_is_read_whatever_its_name_ends_in(name, value):
    run = run_of([f"step 1 loss 0.5 {name}={value}"])
    assert values(run, f"train/{name}") == [2.25]


@pytest.mark.parametrize(
    "form", ['"source": "{}",', "dataset_id={}", "shard={}", "target: {} set |"]
)
def test_a_split_is_no_free_text(form):
    splits = ("train", "validation")
    run = run_of(f"{form.format(s)} step: {n} loss: {len(s)}" for n in (1, 2) for s in splits)
    assert (values(run, "train/loss"), values(run, "eval/loss")) == ([5, 5], [10, 10])


def parser_with(folder, pattern, sample):
    text = f"version = 1\n[[line]]\npattern = '{pattern}'\nsample = '{sample}'"
    (folder / "mine.toml").write_text(text)
    return Parser(Options((str(folder / "mine.toml"),)))


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"job_id=\w+ objective {loss} acc {accuracy}", "job_id=abx objective 0.25 acc 0.1"),
        (r"\w+ objective {loss} acc {accuracy}", "5f3a9c0d1e objective 0.25 acc 0.1"),
        (r"file [\w.]+ J={loss}", "file abcd.txt J=0.25"),
        (r"\S+ \S+ loss={loss}", "file: abcdefg loss=0.25"),
        ("gave {loss}", 'acc 0.1 output="it gave 0.25"'),
        ("acc {accuracy}.* {loss}$", "step 1 acc 0.1 and that is all we have to say 0.25"),
    ],
)
def test_a_parser_file_may_read_within_free_text(tmp_path, pattern, line):
    assert values(run_of([line], parser_with(tmp_path, pattern, line)), "train/loss") == [0.25]


@pytest.mark.parametrize("kind", ["hash", "uuid", "id", "quoted", "json"])
def test_ids_and_samples_make_no_series_beside_a_parser_file(tmp_path, kind):
    rng, parser = random.Random(0), parser_with(tmp_path, "held out: {loss}", "held out: 2")
    (loss,) = run_of([LINES[kind](rng, n) for n in range(100, 300)], parser).series
    assert len(loss) == 200


@pytest.mark.parametrize(
    "line",
    [
        lambda rng: f"n1:7:9 [0] NCCL INFO AllReduce: sendbuff 0x{rng.getrandbits(47):012x} op 0",
        lambda rng: f"loading /data/train/n07/{word(rng)}_12.JPEG",
        lambda rng: f"Finished request cmpl-{uuid.UUID(int=rng.getrandbits(128))}, batch size 4",
        lambda rng: f'"GET /train/{word(rng)}/{word(rng)}-017.tar HTTP/1.1" 200 5120',
        lambda rng: f"Received request 17: prompt: '{sentence(rng)}', top_p=1.0",
        lambda rng: f"step 3 seq={''.join(rng.choices('ACGT', k=40))}",
        lambda rng: f"read {word(rng)}.flac and {word(rng)}.v2.mp3 in 3 ms",
    ],
)
def test_identifiers_and_prompts_make_no_shapes_on_any_line(line):
    rng, free_text = random.Random(0), Planner(PARSER.formats, {}).free_text
    text = "".join(f"{line(rng)}\n" for _ in range(200))
    assert len(Shapes(text.encode(), free_text).distinct) == 1


def test_a_file_that_is_named_for_the_model_tells_of_a_checkpoint():
    assert run_of(["step 1 loss 0.5", "Saving model.npz"]).happened("checkpoint")


@pytest.mark.parametrize(
    "host", ["worker-7d9f8b6c54-x2k9p:", "job-7d9f8b6c54-1 |", "3fa85f64ab12:"]
)
def test_a_hash_in_a_prefix_hides_no_crash(host):
    run = run_of([f"{host} step 1 loss 0.5", f"{host} RuntimeError: it broke"])
    assert [event.details["exception"] for event in run.events] == ["RuntimeError"]


def test_a_hash_in_a_prefix_hides_no_row_of_a_table():
    lines = (f"job-7d9f8b6c54-1 | {line}" for line in ("epoch  loss", "1  0.5", "2  0.25"))
    assert values(run_of(lines), "train/loss") == [0.5, 0.25]


def test_no_part_of_a_long_extension_joins_the_next_name():
    assert run_of(["step 1 part-a.tfrecords loss 0.5"]).series[0].name == "loss"


def test_a_metric_may_be_named_after_a_file():
    run = run_of(["step 5 eval_loss/wiki.jsonl 1.5 eval_loss/code.jsonl nan"])
    assert [str(series.value[0]) for series in run.series] == ["1.5", "nan"]


def test_a_hash_is_no_value_on_a_line_without_a_loss():
    run = run_of(f"step {n} psnr 3{n}.5 key 4ce5e99{n}" for n in range(1, 9))
    assert [series.name for series in run.series] == ["psnr"]


@pytest.mark.parametrize("name", ["ValMeanIoUAt50Top1", "Val/TopKAccuracyAt5"])
def test_a_name_in_mixed_case_is_no_token(name):
    run = run_of([f"step {n} loss 0.{n} {name}: 0.{n}5" for n in range(1, 6)])
    assert [series.name for series in run.series] == ["loss", name]


def test_a_parser_file_may_take_a_threshold_for_a_number(tmp_path):
    parser = parser_with(tmp_path, "AP@{cut} costs {loss}", line := "AP@0.75 costs 0.25")
    run = run_of([line], parser)
    assert (values(run, "train/cut"), values(run, "train/loss")) == ([0.75], [0.25])
