import pytest

from novelcap.progress.pace import Pace


def estimates(finishes, total, already=0):
    """What a reading each second is told, beside the truth, for steps that finish at these seconds."""
    pace, end = Pace(began=0), max(finishes)
    told = {now: pace.seconds_left(now, already + sum(each <= now for each in finishes), total) for now in range(end)}
    return [(left, end - now) for now, left in told.items() if left is not None]


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_workers_that_finish_together_do_not_promise_an_early_end(workers):
    finishes = [15 + 30 * (1 + shard // workers) + shard % workers for shard in range(64)]
    left, truth = estimates(finishes, 64)[0]
    assert truth > 0.75 * max(finishes)
    assert left == pytest.approx(truth, rel=0.25)


def test_neither_a_slow_start_nor_resumed_work_counts():
    found = estimates([600 + 2 * step for step in range(100)], 300, already=200)
    assert len(found) > 100
    assert [left for left, _ in found] == pytest.approx([truth for _, truth in found])


def test_a_stage_that_has_not_moved_has_no_estimate():
    pace = Pace(began=0)
    assert [pace.seconds_left(now, 5, 10) for now in (1, 100, 1000)] == [None] * 3
