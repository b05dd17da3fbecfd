import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fedsc.errors import InputError
from fedsc.resources import Resources, parallel_map, using
from tests.federated.made import clumps, digits, fit


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("case", [digits(), clumps(sites=1, each=5000)])
def test_results_do_not_depend_on_the_number_of_threads(case):
    with using(Resources(threads=1)), threadpool_limits(1):
        one = fit(case)
    with using(Resources(threads=3)), threadpool_limits(2):
        three = fit(case)
    assert np.array_equal(one.labels_, three.labels_)
    assert np.array_equal(one.confidence_, three.confidence_)


def test_tasks_share_the_allowed_threads_and_start_no_more():
    together = threading.Barrier(3, timeout=60)

    def task(_):
        together.wait()
        assert blas_threads() == {1}
        return set(parallel_map(lambda _: threading.get_ident(), range(4)))

    with threadpool_limits(2), using(Resources(threads=3)):
        before = blas_threads()
        assert len(set.union(*parallel_map(task, range(9)))) == 3
        assert blas_threads() == before


def test_memory_bounds_the_workers():
    with using(Resources(threads=4, memory_bytes=150)):
        assert set(parallel_map(lambda _: threading.get_ident(), range(8), bytes_each=100)) == {
            threading.get_ident()
        }


def test_too_little_memory_is_refused_with_the_amount_needed():
    with (
        using(Resources(memory_bytes=8 << 20)),
        pytest.raises(InputError, match=r"needs about \d+ MiB.*allows 8 MiB"),
    ):
        fit(clumps(sites=1, each=2000))


def test_progress_counts_up_to_the_total():
    seen = []
    with using(Resources(progress=lambda *report: seen.append(report))):
        fit(clumps(sites=3))
    assert seen == [(step, done, 3) for step in ("Summarising", "Labelling") for done in (1, 2, 3)]
