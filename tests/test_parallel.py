import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hepbayes.errors import ConvergenceError, InputError, UsageError
from hepbayes.parallel import executor


@pytest.mark.parametrize("jobs", [1, 2])
def test_outcomes_keep_the_items_order_and_errors_reach_the_caller(jobs):
    with executor(jobs) as map_:
        assert list(map_(abs, range(0, -50, -1))) == list(range(50))
        with pytest.raises(ValueError, match="seven"):
            list(map_(int, ["7", "seven"]))


def test_an_item_runs_on_one_thread_and_the_callers_setting_is_restored():
    def threads(_=None):
        np.ones((2, 2)) @ np.ones(2)
        return max(pool["num_threads"] for pool in threadpool_info())

    with threadpool_limits(2):
        before = threads()
        with executor() as map_:
            assert [threads(), *map_(threads, [0])] == [1, 1]
        assert threads() == before


def test_a_process_that_dies_is_reported():
    with pytest.raises(ConvergenceError, match="worker process died"), executor(2) as map_:
        list(map_(os._exit, [1]))


def test_workers_leave_ctrl_c_to_the_parent():
    with executor(2) as map_:
        assert list(map_(signal.getsignal, [signal.SIGINT])) == [signal.SIG_IGN]


def test_workers_end_when_their_parent_is_killed():
    """They share its standard output, so that pipe closes only when they have all ended."""
    script = """if True:
        import os, signal
        from hepbayes.parallel import executor
        with executor(2) as map_:
            print(*map_(abs, [-1, -2]), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=30).stdout == b"1 2\n"


def test_contradictions_are_refused_before_anything_starts():
    with pytest.raises(UsageError, match="at least 1"), executor(0):
        pass
    with pytest.raises(UsageError, match="Give one of them"), executor(2, "inproc://unused"):
        pass


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("hepbayes.parallel.CONNECTION_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"), executor(1, address):
            pass
