import pytest
from structured import EVENTS, names, points, read, values

from mpdiag.errors import UnreadableLogError


def test_event_files_give_simple_values_and_scalar_tensors():
    records = read(b"".join(EVENTS))
    assert (records.markers, records.lines, names(records)) == ({"tensorboard": 1}, 6, {"loss"})
    assert points(records, "loss") == [(1, 1, 0), (4, 2, "nan"), (6, 3, 0.1)]
    assert [epoch for _, epoch, _ in points(records, "loss", "epoch")] == [0.5, None, None]
    assert points(records, "loss", "time")[0][1] == 1.7e9 + 1
    assert records.left_out == []


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (EVENTS[-1][:-9], "after record 5"),
        (b"\xff" * 40, "after record 5"),
        (EVENTS[-1][:-6] + b"\x7f" + EVENTS[-1][-5:], "wrong checksum"),
    ],
    ids=["cut", "garbage", "flipped"],
)
def test_a_damaged_event_file_gives_its_readable_part(last, cause):
    records = read(b"".join(EVENTS[:-1]) + last)
    assert values(records, "loss") == [0, "nan"]
    assert cause in records.left_out[0]


def test_an_event_file_with_no_scalars_is_refused():
    with pytest.raises(UnreadableLogError, match="no scalars"):
        read(EVENTS[4])
