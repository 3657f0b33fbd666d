import io
import itertools
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import PARSER, run_of, values

from mpdiag.analyzer import Analyzer
from mpdiag.errors import UnreadableLogError
from mpdiag.options import Options
from mpdiag.parsing.gate import Sieve
from mpdiag.parsing.names import TELLING_WORDS, kind_of
from mpdiag.parsing.parser import Parser
from mpdiag.parsing.patterns import Pattern
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.shapes import Shapes
from mpdiag.reports.json import as_dict, as_json
from mpdiag.runs.assemble import assemble
from mpdiag.runs.table import batches
from mpdiag.source.clean import clean_chunks

LOGS = sorted((Path(__file__).parents[1] / "fixtures").rglob("*.log"))
ANALYZER = Analyzer(Options())


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def everything(data, size, workers):
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    runs = assemble(PARSER.finish(PARSER.match_all(clean_chunks(pieces, print), workers)))
    rows = [row for batch in batches(runs) for row in batch.to_pylist()]
    return repr((rows, [(r.lines, r.formats, r.events, r.facts) for r in runs]))


@seeded(40)
@given(st.sampled_from(LOGS), st.integers(1, 3000), st.integers(1, 4))
def test_results_do_not_depend_on_chunk_size_or_workers(path, size, workers):
    data = path.read_bytes()
    assert everything(data, size, workers) == everything(data, len(data), 1)


def test_events_that_differ_only_in_their_digits_each_keep_their_own():
    lines = [f"step {n} loss 0.{n}\nSaved  checkpoint to out/{n}.pt" for n in (3, 5, 8)]
    saved = run_of(["\n" * 9, *lines, "\n" * 9]).happened("checkpoint")
    assert [(event.line, event.details["path"]) for event in saved] == [
        (12, "out/3.pt"),
        (14, "out/5.pt"),
        (16, "out/8.pt"),
    ]


def test_a_pattern_that_names_a_digit_is_tried_on_every_line():
    lines = [f"[titan] INFO - Training starts at step {n}" for n in (1, 5, 1)]
    notes = PARSER.match_all(["\n".join([*lines, ""]).encode()]).notes
    assert [note.position >> LINE_SHIFT for note in notes if note.event == "resume"] == [2]


WORDING = "step loss acc top1 top5 id= text: file= ' | a.png 3fa9c0d1e2 nan 7 25 0.5 1.2.3 cat"


@seeded(100)
@given(st.lists(st.lists(st.sampled_from(WORDING.split()), max_size=9), max_size=20))
def test_no_line_is_read_differently_for_the_lines_in_its_chunk(lines):
    data = "".join(
        f"step {n} loss 1.5 {' '.join(words)}\n" for n, words in enumerate(lines)
    ).encode()
    assert everything(data, 1, 1) == everything(data, len(data) + 1, 1)


@seeded(150)
@given(st.floats(), st.sampled_from(["{!r}", "{:.4f}", "{:.3e}", "{:g}", "{:12.6E}"]))
def test_every_float_is_read_as_python_reads_it(number, spelling):
    text = spelling.format(number)
    run = run_of([f"step 1 loss: {text} lr: 0.1"])
    np.testing.assert_equal(values(run, "train/loss"), [float(text)])


def test_one_nan_among_chatter_is_found_on_its_line():
    chatter = [f"opened {n:x}{'q' * (n % 50)}{'z' * (n // 50)}.jpg" for n in range(3000)]
    lines = [
        *chatter,
        "step 1 loss 1.5",
        *chatter,
        "step 2 loss nan",
        "Segmentation fault",
        *chatter,
    ]
    run = run_of(lines)
    assert run.get("train", "loss").line.tolist() == [3001, 6002]
    assert [event.line for event in run.happened("crash")] == [6003]


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.stem)
def test_the_gate_passes_among_many_shapes_all_that_it_passes_among_few(path):
    chatter = "".join(f"{'q' * (n % 30)} {'z' * (n // 30)}\n" for n in range(600)).encode()
    data = path.read_bytes().rstrip(b"\n") + b"\n"

    def read(text):
        records = Parser(Options()).match_all(clean_chunks([text]))
        notes = [note._replace(parser=None) for note in records.notes]
        return repr((records.blocks, notes, records.markers))

    assert read(data + chatter) == read(data)


def test_digits_in_names_tell_lines_of_one_layout_apart():
    lines = (f"step {n} top{k} 0.{k}{n}" for n in (1, 2, 3) for k in (1, 5))
    found = {series.name: series.value.tolist() for series in run_of(lines).series}
    assert found == {"top1": [0.11, 0.12, 0.13], "top5": [0.51, 0.52, 0.53]}


@seeded(300)
@given(st.text("0123456789.eE+- x", max_size=14))
def test_whatever_looks_like_a_number_can_be_converted(text):
    shapes = Shapes(f"{text} 7\n".encode())
    slots = range(len(re.findall(rb"\xff|[0-9]+", shapes.distinct[0].as_py())))
    assert shapes.rows(np.arange(1), slots).numbers(slots[-1]).tolist() == [7]


def test_a_version_counts_as_its_first_two_parts():
    assert values(run_of(["step 1 loss 1.25.3", "step 2 loss 2e1.5"]), "train/loss") == [1.25, 20]


@pytest.mark.parametrize("word", [word for word in TELLING_WORDS if kind_of(word)])
def test_the_gate_lets_every_known_name_through(word):
    if word[0].isalpha() and kind_of(word) != "memory":
        (block,) = PARSER.match_all([f"{word}: 0.5\n".encode()]).blocks
        assert block.values[0].tolist() == [0.5]


@pytest.mark.parametrize(
    ("source", "literals"),
    [
        (r"Iteration {step}, lr = {lr}", ("Iteration ",)),
        (r"abc(?:defgh)?\.xy", ("abc",)),
        (r"(?:first|second) \d+", ("first", "second")),
        (r"colou?r|(?!never)x+yz", ("colo", "yz")),
        (r"(?i)Saved [a-z]+", ("saved ",)),
        (r"\d+", ("",)),
    ],
)
def test_a_pattern_knows_the_text_that_it_needs(source, literals):
    assert Pattern("mine", "mine.toml", source).literals == literals


@pytest.mark.parametrize(
    ("source", "passed"),
    [
        (r"found (?:a )?(?:nan|inf)", ["found a nan", "found  inf"]),
        (r"(?<=\d: )[Kk]illed\b", ["7: killed"]),
        (r"so+n found|x{2,}yz", ["sooon found", "xxxyz"]),
        (r"[éE]tape fp16", ["Étape fp16", "étape fp00"]),
        (r"ab(?=cd)c?|top [-=]?{}", ["abcd", "top =3"]),
    ],
)
def test_a_sieve_passes_what_a_pattern_matches_and_not_its_mere_words(source, passed):
    texts = [*passed, "we found it", "skilled", "ab", "topic"]
    sieve = Sieve([(Pattern("mine", "mine.toml", source).needs, False)])
    assert [texts[index] for index in sieve(pa.array(texts, pa.large_binary()))] == passed


def test_the_gate_passes_the_sample_of_every_pattern():
    for pattern in (pattern for format in PARSER.formats for pattern in format.patterns):
        shapes = Shapes(f"{pattern.sample}\n".encode()).distinct
        assert list(Sieve([(pattern.needs, pattern.any_case)])(shapes)), pattern.where


WORDS = """loss val_loss acc lr step Epoch iter Test: train rank [ ] ( ) / : = , % | - . e it/s ━━━━
损失 [rank1]: 0 1 7 20 0.5 -3 1e308 1e-320 99999999999999999999 nan inf -inf 1.2.3 12:00:00"""
PIECES = st.sampled_from([*WORDS.split(), " ", "  ", "\n", "\n", "\r", "\x1b[1m", "\x01"])


@seeded(300)
@given(
    st.sampled_from(LOGS),
    st.lists(st.tuples(st.floats(0, 1), st.lists(PIECES, max_size=12)), max_size=8),
)
def test_a_mangled_log_gets_a_diagnosis_or_a_refusal(path, edits):
    data = path.read_bytes()
    for where, pieces in edits:
        at = int(where * len(data))
        data = data[:at] + "".join(pieces).encode() + data[at + len(pieces) :]
    try:
        report = ANALYZER.report([io.BytesIO(data)])
    except UnreadableLogError as error:
        assert "\n" not in str(error)  # noqa: PT017 (either outcome is right)
    else:
        assert '"verdict"' in as_json([report])


def test_bars_that_lost_their_carriage_returns_are_read():
    draw = "{n:3}%|#  | {n}/99 [00:01<00:01, 9.50it/s, loss=1.{n:02}]"
    run = run_of(["".join(draw.format(n=n) for n in range(1, 100))])
    assert values(run, "train/loss") == [float(f"1.{n:02}") for n in range(1, 100)]


def test_a_log_with_a_line_past_the_limit_is_not_called_healthy():
    lines = [*(f"step {n} loss {9 / n:.4f}" for n in range(1, 30)), "loss nan " * 30_000, ""]
    report = ANALYZER.report([io.StringIO("\n".join(lines))])
    assert [run.verdict for run in report.runs] == ["inconclusive"]
    assert report.left_out[0].startswith("Line 30 ")


def test_too_many_series_are_refused():
    names = ("".join(letters) for letters in itertools.product("bdfgjkqvwxyz", repeat=4))
    with pytest.raises(UnreadableLogError, match="over 5,000 series"):
        run_of(f"{name}_loss: 0.5" for name in itertools.islice(names, 5001))


def test_mpdiags_own_json_in_a_log_is_passed_over():
    failed = ANALYZER.report([io.StringIO("step 1 loss 1.5\nstep 2 loss nan\nKilled\n")])
    run = run_of(["step 1 loss 2.5", json.dumps(as_dict([failed])), "step 2 loss 2.25"])
    assert (values(run, "train/loss"), run.events) == ([2.5, 2.25], [])


@pytest.mark.parametrize(
    "prefix", ["> ", " 0: ", "[1,0]<stdout>:", "(Worker pid=7) ", "[default0]:"]
)
@pytest.mark.parametrize(
    ("last", "kind"),
    [("Killed", "crash"), ("KeyError: 3", "error"), ("KeyboardInterrupt", "interrupt")],
)
def test_events_are_seen_behind_any_prefix(prefix, last, kind):
    run = run_of([f"{prefix}step 1 loss 1.5", prefix + last])
    assert [event.kind for event in run.events] == [kind]


def test_counts_that_are_no_counts_are_absent():
    run = run_of(["num_classes=1e999", *(f"step {n}/inf loss 1.{n}" for n in (1, 2, 3))])
    assert (run.facts, values(run, "train/loss")) == ({}, [1.1, 1.2, 1.3])


def test_a_secret_in_a_name_is_masked():
    run = run_of([f"step 1 hf_{'Ab' * 17}_loss: 1.5"])
    assert "AbAbAb" not in repr(run.series)


def test_a_pickled_report_holds_no_secret_of_a_quoted_line():
    log = f"step 1 loss 1.5\nexport TOKEN=hf_{'Ab' * 17}\nstep 2 loss nan\n"
    pickled = pickle.dumps(ANALYZER.report([io.StringIO(log)]))
    assert b"AbAbAb" not in pickled
    assert pickle.loads(pickled).quotes[2] == "export TOKEN=***"
