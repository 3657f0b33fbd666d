import bz2
import gzip
import io
import json
import lzma
import os
import random
import sys
import tarfile
import threading
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from mpdiag.errors import UnreadableLogError
from mpdiag.source import clean, packed, quote
from mpdiag.source.clean import clean_chunks
from mpdiag.source.log import open_log
from mpdiag.source.secrets import mask

TEXT = "step 1 loss 2.5 ✓\r\nstep 2 loss nan\n"
STEPS = "".join(f"step {i} loss {1 / i:.9f}\n" for i in range(1, 20_000)).encode()


def read(data, size=1 << 20):
    with open_log(io.BytesIO(data)) as log:
        return b"".join(log.chunks(size)), log.left_out


def quoted(data, *lines):
    with open_log(io.BytesIO(data)) as log:
        return log.quote(lines)


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zst", None])
def test_compression_is_told_by_content_not_by_name(tmp_path, kind):
    with xopen(tmp_path / "log", "wb", format=kind, threads=0) as file:
        file.write(TEXT.encode())
    path = (tmp_path / "log").rename(tmp_path / "log.xz")
    with open_log(path) as log:
        assert (log.path, log.size) == (str(path), path.stat().st_size)
        assert log.head == log.open().read() == b"".join(log.chunks()) == TEXT.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    data = ("\ufeff" + TEXT).encode(encoding)
    assert read(data, 3) == (TEXT.encode(), [])
    assert quoted(data, 2) == {2: "step 2 loss nan"}


def test_standard_input_may_be_compressed(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    with open_log("-") as log:
        assert (log.path, b"".join(log.chunks())) == ("-", TEXT.encode())
        assert log.quote([1]) == {1: "step 1 loss 2.5 ✓"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[STEPS], daemon=True).start()
    with open_log(pipe) as log:
        assert b"".join(log.chunks()) == b"".join(log.chunks()) == STEPS


def test_text_streams_read_as_their_files_do(tmp_path):
    (path := tmp_path / "log").write_bytes(b"1%\r2% \xff\n")
    with path.open() as file, open_log(file) as log:
        assert (log.path, b"".join(log.chunks())) == (str(path), "1%\r2% \ufffd\n".encode())
    with open_log(io.StringIO(TEXT)) as log:
        assert b"".join(log.chunks()) == TEXT.encode()


def test_passes_are_independent_and_ignore_later_growth(tmp_path):
    (path := tmp_path / "log").write_bytes(STEPS)
    seen = []
    with open_log(path, seen.append) as log, path.open("ab") as writer:
        chunks = log.chunks(50_000)
        first = next(chunks)
        writer.write(b"later\n" * 10_000)
        assert log.quote([4]) == {4: "step 4 loss 0.250000000"}
        assert first + b"".join(chunks) == STEPS
    assert seen == sorted(seen)
    assert seen[0] < seen[-1] == len(STEPS)


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        (b"\x1b[1;38;5;208mloss\x1b[0m 3\x1b[K\x1b[?25h\x1b[A\n", b"loss 3\n"),
        (b"\x1b]0;a title\x07a \x1b]8;;file:///x\x1b\\b\x1b]8;;\x1b\\\x1b(B\n", b"a b\n"),
        (b"a\x1b[3\nb\x1b]no end\nc\x1b", b"a\nb\nc"),
        (b"1/9\x08\x08\x082/9\x00\x00x\r\n", b"1/9\r2/9\rx\r\n"),
        (b"caf\xe9 loss\xc2\xa03\xe2\x96\n", "caf\ufffd loss 3\ufffd\n".encode()),
    ],
)
def test_cleaning(raw, cleaned):
    assert b"".join(clean_chunks([raw])) == cleaned


BITS = [b"\n", b"\r", b"\x08", b"\0", b"\x1b", b"[", b"]", b"3", b"m", b"\x07", b"\xe2", b"\x96"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*BITS, b"x" * 7]), max_size=40), st.integers(1, 20))
def test_chunk_size_changes_nothing(bits, size):
    raw = b"".join(bits)
    whole_said, said = [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clean, "LONGEST_LINE", 12)
        whole = b"".join(clean_chunks([raw], whole_said.append))
        pieces = [raw[at : at + size] for at in range(0, len(raw), size)]
        chunks = list(clean_chunks(pieces, said.append))
    assert (b"".join(chunks), said) == (whole, whole_said)
    assert whole.decode().count("\n") == raw.count(b"\n")
    assert all(chunk.endswith((b"\n", b"\r")) for chunk in chunks[:-1])


def test_a_line_is_given_before_more_is_asked_for():
    pieces = iter([b"one\ntw", b"o\r", b"three"])
    chunks = clean_chunks(pieces)
    assert [next(chunks), next(chunks), next(pieces)] == [b"one\n", b"two\r", b"three"]


def test_an_endless_line_is_dropped_but_a_long_bar_is_not():
    bar = b"\r 5%|#   | loss=0.5" * 200_000 + b"\n"
    assert read(bar) == (bar, [])
    dump = b"a\n" + b"7" * (3 << 20) + b"\nb\n"
    assert read(dump) == (b"a\n\nb\n", ["Skipped 1 line longer than 1 MB."])


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_cut_archive_gives_all_before_the_cut(compress):
    archive = compress(STEPS)[:-200]
    text, left_out = read(archive)
    assert STEPS.startswith(text)
    assert len(text) > 0.98 * len(STEPS)
    assert "cut off" in left_out[0]
    assert read(archive, 999) == (text, left_out)


def test_a_wrong_checksum_is_told():
    archive = bytearray(gzip.compress(STEPS))
    archive[-6] ^= 1
    assert "damaged" in read(bytes(archive))[1][0]


def test_an_archive_of_nothing_is_refused_and_a_large_log_is_not(monkeypatch):
    monkeypatch.setattr(packed, "ALWAYS_UNPACKED", 100_000)
    assert read(gzip.compress(STEPS))[0] == STEPS
    with pytest.raises(UnreadableLogError, match="times its size"):
        read(bz2.compress(b"\n" * 3_000_000))


def _zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("train.log", TEXT)
    return buffer.getvalue()


def _tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("train.log"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b""), "empty"),
        (b"\x1f\x8b" + b"junk" * 9, "damaged before its first line"),
        (_zip(), "zip archive"),
        (_tar(), "tar archive"),
        (b"\x89PNG\r\n\x1a\n", "image"),
        (b"\x80\x04\x95 pickled", "checkpoint"),
        (random.Random(0).randbytes(5000), "binary data"),
        (TEXT.encode("utf-16-le"), "no byte-order mark"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_refused_by_name(data, cause):
    with pytest.raises(UnreadableLogError, match=cause):
        read(data)


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), (".", "directory")])
def test_a_bad_path_is_refused(tmp_path, name, cause):
    with pytest.raises(UnreadableLogError, match=cause) as caught, open_log(tmp_path / name):
        pass
    assert str(tmp_path) not in str(caught.value)


def test_a_hole_and_a_legacy_encoding_are_still_text():
    assert read(bytes(200_000) + b"loss 1\n")[0] == b"\rloss 1\n"
    assert read("训练损失 loss 1\n".encode("gbk") * 50)[0].count(b" loss 1\n") == 50


def test_quoting_counts_line_feeds_only():
    data = b"a\rb\r\n\n\x1b[31mred\x1b[0m password=hunter2\nlast"
    assert quoted(data, 0, 1, 2, 3, 4, 5) == {1: "a\rb", 2: "", 3: "red password=***", 4: "last"}
    assert quoted(b"a\n", 2) == {}


def test_quoting_keeps_both_ends_of_a_long_line():
    found = quoted(b"x\nhead " + b"redraw\r" * 500_000 + b"tail\ny\n", 2, 3)
    assert found[2].startswith("head redraw\r")
    assert found[2].endswith("redraw\rtail")
    assert len(found[2]) <= 2 * quote.QUOTED_END + 1
    assert found[3] == "y"


def test_quoting_stops_at_the_last_wanted_line():
    pieces = iter([b"a\nb", b"c\nd\n", b"e\n"])
    assert quote.quote(pieces, [2]) == {2: "bc"}
    assert next(pieces) == b"e\n"


TABLE = "<table>\n<tr>\n<th>Step</th>\n<th>Loss</th>\n</tr>\n<tr>\n<td>5</td>\n<td>0.7</td>\n</tr>"
OUTPUTS = [
    {"output_type": "stream", "text": ["loss 2.0\n", "50%\r", "loss nan\n"]},
    {"data": {"text/html": TABLE.splitlines(True), "text/plain": ["<IPython.HTML object>"]}},
    {"data": {"image/png": "AAAA", "text/plain": ["0.93"]}},
    {"ename": "KeyError", "traceback": ["Cell 1\n  fit()", "\x1b[31mKeyError\x1b[0m: 'y'"]},
]
NOTEBOOK = {"cells": [{"cell_type": "code", "outputs": OUTPUTS, "source": ["loss = 9.9\n"]}]}
SHOWN = "loss 2.0|50%|loss nan|Step\tLoss|5\t0.7|0.93|Cell 1|  fit()|KeyError: 'y'"


@pytest.mark.parametrize("indent", [None, 1, 2])
def test_a_notebook_gives_its_outputs_and_no_source(indent):
    text, _ = read(json.dumps(NOTEBOOK, indent=indent).encode())
    assert "|".join(filter(None, text.decode().splitlines())) == SHOWN


def test_a_notebook_keeps_the_line_numbers_of_its_file():
    saved = json.dumps(NOTEBOOK, indent=1)
    for needle, shown in [("loss nan", "loss nan"), ("<td>5", "5\t0.7")]:
        line = saved[: saved.index(needle)].count("\n") + 1
        assert read(saved.encode())[0].decode().split("\n")[line - 1] == shown
        assert quoted(saved.encode(), line) == {line: shown}


@pytest.mark.parametrize("size", [1, 7, 64, 1 << 20])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_notebook_reads_the_same_beside_charts_and_in_pieces_of_any_size(size, end):
    chart = {"a": {"text": [["x", "y"], ["z"]]}, "b": {"text": ["loss 7", 1, "loss 8"]}}
    outputs = [{"data": {"application/json": chart, "image/png": "A" * 400}}, *OUTPUTS]
    saved = json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}]}, indent=1)
    text = read(saved.replace("\n", end).encode(), size)[0].decode()
    assert "|".join(filter(None, text.splitlines())) == SHOWN
    assert text.split("\n")[saved[: saved.index("loss nan")].count("\n")] == "loss nan"


def streams(texts, **layout):
    outputs = [{"name": "stderr", "output_type": "stream", "text": text} for text in texts]
    return json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}]}, **layout)


@pytest.mark.parametrize("size", [1, 90, 1 << 20])
def test_outputs_in_a_row_keep_their_lines(size):
    saved = streams([["loss 1\n", "loss 2\n"], ["\rloss 3"], [], ["loss 4\n"]], indent=1)
    lines = read(saved.encode(), size)[0].decode().split("\n")
    found = {row: line.strip() for row, line in enumerate(lines) if line}
    assert found == {
        saved[: saved.index(f"loss {n}")].count("\n"): f"loss {n}" for n in (1, 2, 3, 4)
    }


@pytest.mark.parametrize("size", [1, 5, 13, 90, 1 << 20])
@pytest.mark.parametrize("spelled", [str, lambda text: text.splitlines(keepends=True)])
def test_a_notebook_on_one_line_may_be_parted_anywhere(size, spelled):
    texts = ['a "text": ["b"]},\\\n' * 3, "\U0001f680\u2588 loss", " 2\n" * 9, '\\"\n']
    assert read(streams(map(spelled, texts)).encode(), size)[0].decode() == "".join(texts)


def test_a_notebook_that_cannot_be_read_says_why():
    with pytest.raises(UnreadableLogError, match="cut off"):
        read(json.dumps(NOTEBOOK).encode()[:-9])
    with pytest.raises(UnreadableLogError, match="no output"):
        read(b'{"cells": [{"cell_type": "code", "outputs": [], "source": []}]}')


OPAQUE = "Zq7x" * 9


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *(("using % now", head + OPAQUE) for head in ("hf_", "sk-proj-", "ghp_", "xoxb-")),
        ("id %", "AKIA" + "Q7" * 8),
        ("jwt %", f"eyJ{OPAQUE}.{OPAQUE}.{OPAQUE}"),
        ("Authorization: Bearer %", OPAQUE),
        ("{'Authorization': 'Basic %'}", OPAQUE),
        ("postgres://me:%@db/runs", "p@ss"),
        ("git clone https://%@host/repo", OPAQUE),
        ("https://host/a?X-Amz-Signature=%&X-Amz-Expires=60", OPAQUE),
        ("https://host/a?sv=1&sig=%", OPAQUE),
        ("HF_TOKEN=% python train.py", OPAQUE),
        ("hub_token='%', seed=1", OPAQUE),
        ('{"api_key": "%", "lr": 1}', "short"),
        ('{\\"token\\": \\"%\\"}', OPAQUE),
        ("password: '%'", "two words"),
        ("os.environ['AWS_SECRET_ACCESS_KEY'] = '%'", "a/b+c"),
        ("train.py --auth-token % --lr 1", OPAQUE),
        ("['--password', '%']", "hunter2"),
        ("  wandb_api_key ........ %", OPAQUE),
        ("wandb login --relogin %", "0a" * 20),
        ("wandb.login(key='%')", "0a" * 20),
    ],
)
def test_secrets_are_masked(template, secret):
    assert mask(template.replace("%", secret)) == template.replace("%", "***")


@pytest.mark.parametrize(
    "text",
    [
        "tokens: 4096 num_tokens=123456789 max_new_tokens=100000000",
        "eos_token='</s>', pad_token=endoftext_pad, token: 50256, token=None",
        "loss/token: 2.34567891 loss_per_token=0.123456789 token: 1.234567e-05",
        'key: "train_loss" metric_key=eval_accuracy',
        "hub_token=<HUB_TOKEN>, password=None, --use_auth_token --fp16_full_eval",
        "KeyError: 'token' in task-classification-baseline-2024-run",
        "commit " + "0a" * 20 + " at https://host:8080/a@b PWD=/home/me",
    ],
)
def test_training_vocabulary_is_left_alone(text):
    assert mask(text) == text
