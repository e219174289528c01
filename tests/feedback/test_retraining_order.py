"""Traffic does not hold an `order_by` column that is no input, so the rows' time stands for it where it can."""

import numpy as np
import pytest

import linserve
from tests.feedback.support import sales, trained


@pytest.fixture
def traffic(tmp_path):
    trained(tmp_path, order_by="due")
    return linserve.Traffic("houses", tmp_path)


def retrained(traffic, *batches):
    for seed, rows in enumerate(batches, sum(batches)):
        traffic.feedback(sales(rows, seed))
    return linserve.train(like="houses", from_feedback=True, store=traffic.store).card


@pytest.mark.parametrize("batches", [[600], [600, 2], [2, 600]])
def test_one_batch_is_tested_on_random_rows_and_can_be_compared(traffic, batches):
    card = retrained(traffic, *batches)

    assert card.holdout.scheme == "random"
    assert "traffic_not_ordered" in [note.code for note in card.notes]
    assert linserve.compare("houses@1", "houses@2", store=traffic.store).held_out_rows > 100


def test_the_order_returns_with_later_batches(traffic):
    assert retrained(traffic, 600).live

    assert retrained(traffic, 300, 300).holdout.scheme == "time_ordered"


def test_a_table_with_one_time_says_why_it_has_no_test_rows():
    table = sales(100).with_columns(week=np.full(100, 3))

    card = linserve.train(table, target="price", features=["area"], order_by="week").card

    assert any("every row has the same 'week'" in note.message for note in card.notes)
