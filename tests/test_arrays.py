import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpdiag.parsing.arrays import in_order
from mpdiag.parsing.records import Block, Form
from mpdiag.rules.shared import trend
from mpdiag.runs import context

OWNERS = st.lists(st.integers(0, 3), max_size=300)
SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def parts_of(owners):
    """Record n stands at position 2n + 2 and has the value n."""
    rows = (np.flatnonzero(np.equal(owners, part)) for part in range(4))
    return [(2 * row + 2, row.astype(float)) for row in rows if len(row)]


@SEEDED
@given(OWNERS)
def test_columns_are_laid_in_the_order_of_their_positions(owners):
    position, value = in_order(parts_of(owners))
    assert value.tolist() == list(range(len(owners)))
    assert (position == 2 * value + 2).all()


@SEEDED
@given(OWNERS, st.lists(st.integers(0, 700), min_size=1), st.integers(0, 300), st.booleans())
def test_a_counter_is_the_last_printed_whichever_block_has_it(owners, places, since, is_long):
    places = np.array(sorted(since + place for place in places))
    blocks = [Block(Form(("step",)), at, {"step": step}) for at, step in parts_of(owners)]
    last = np.minimum(places // 2, len(owners)) - 1
    expected = np.where((last >= 0) & (2 * last + 2 >= since), last, np.nan)
    with pytest.MonkeyPatch.context() as patch:
        if is_long:  # the ways that spare a long log's memory
            patch.setattr(context, "_LONG", 0)
            patch.setattr(context, "_FAR_MORE", 0)
        np.testing.assert_equal(context.Context(blocks, []).at("step", places, since), expected)


@SEEDED
@given(st.lists(st.booleans(), max_size=40), st.integers(1, 50))
def test_an_onset_is_the_same_in_pieces_of_any_size(flags, size):
    leads = [sum(2 * flag - 1 for flag in flags[at:]) for at in range(len(flags) + 1)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trend, "PIECE", size)
        found = trend.onset(np.array(flags, bool))
    assert found == max(at for at, lead in enumerate(leads) if lead == max(leads))
