import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import causalseq as cs
from causalseq.methods.bc import BC
from causalseq.threads import one_blas_thread
from tests import plant


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_call_has_one_thread_and_restores_the_rest_even_if_it_fails():
    demos, seen = plant.log(episodes=4, steps=30), []

    class Failing(BC):
        def _estimate(self, problem):
            seen.append(threads())
            raise KeyError

    def policy(states):
        seen[1:] = [threads()]
        return 0 * states[:, :1]

    with threadpool_limits(2, user_api="blas"):
        with pytest.raises(KeyError):
            cs.fit(demos, Failing())
        cs.audit(demos, {"still": policy}, steps=5)
        assert (seen, threads()) == ([{1}, {1}], {2})


def test_the_last_of_overlapping_calls_lifts_the_limit():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == {1}
        assert threads() == {2}


def test_a_blas_that_was_not_yet_loaded_is_limited_too(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    program = """
from threadpoolctl import threadpool_info
from causalseq.threads import one_blas_thread
with one_blas_thread():
    import scipy.linalg
    assert {pool["num_threads"] for pool in threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
