import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from causalseq.parallel import run_all
from causalseq.progress import track


def test_ctrl_c_cancels_what_is_queued(ctrl_c):
    started, interrupted = [], threading.Event()

    def work(task):
        started.append(task)
        if task == 1:
            ctrl_c()
            interrupted.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            run_all(work, range(5), pool, "")
        interrupted.set()
    assert started == [0, 1]


def test_ctrl_c_while_tasks_are_handed_out_cancels_those_that_were(ctrl_c):
    class Interrupted(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            if arguments[-1] == 3:
                ctrl_c()
            return super().submit(function, *arguments)

    started, free = [], threading.Event()
    with Interrupted(1) as pool:
        pool.submit(free.wait, 60)
        with pytest.raises(KeyboardInterrupt):
            run_all(started.append, range(5), pool, "")
        free.set()
    assert started == []


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.usefixtures("ctrl_c")
def test_a_forked_pool_gives_the_right_answers_after_ctrl_c_or_a_crash(capfd):
    def interrupt_the_worker(task):
        os.kill(worker, signal.SIGINT)
        time.sleep(5)
        return "stale"

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        worker = pool.submit(os.getpid).result()
        with pytest.raises(KeyboardInterrupt):
            run_all(interrupt_the_worker, [0], pool, "")
        crashed, *rest = run_all(lambda task: task or os._exit(7), [0, 1, 2], pool, "")
    assert (str(crashed), rest) == ("The worker ended with status 7.", [1, 2])
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("threads", [False, True])
def test_a_terminal_shows_one_bar_and_gets_its_cursor_back(threads, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")

    def work(task):
        list(track(range(3), "Inner"))
        if task:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt) as kept:
        run_all(work, [0, 1], pool if threads else None, "Outer")
    shown = capsys.readouterr().err
    assert kept.traceback  # as a prompt keeps it, with every frame
    assert ("Outer" in shown, "Inner" in shown) == (True, False)
    assert shown.count("\x1b[?25l") == shown.count("\x1b[?25h") == 1
