import contextlib
import signal
import sys
import time
import weakref
from importlib.machinery import ExtensionFileLoader

import pytest

from causalseq.interrupts import interruptible


def swallowed(ctrl_c):
    with contextlib.suppress(KeyboardInterrupt):
        ctrl_c()


def in_a_callback(ctrl_c):
    target = set()
    kept = weakref.ref(target, lambda _: ctrl_c())
    del target
    assert kept() is None


def while_a_compiled_module_starts(ctrl_c):
    class Loader(ExtensionFileLoader):
        def exec_module(self, module):
            ctrl_c()

    Loader("compiled", "compiled.so").exec_module(None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lose", [swallowed, in_a_callback, while_a_compiled_module_starts])
def test_a_lost_interrupt_comes_again_and_spares_the_clean_up(lose, ctrl_c):
    reached, hook = [], sys.unraisablehook

    @interruptible()
    def work():
        try:
            lose(ctrl_c)
            reached.append("lost")
            for _ in range(1000):
                time.sleep(0.01)
            reached.append("finished")
        finally:
            time.sleep(0.3)
            reached.append("cleaned up")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert reached == ["lost", "cleaned up"]
    assert sys.unraisablehook is hook
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_one_lost_at_the_very_end_still_counts(ctrl_c):
    with pytest.raises(KeyboardInterrupt), interruptible():
        swallowed(ctrl_c)


def test_a_programs_own_handler_is_left_alone(ctrl_c):
    caught = []
    signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    with interruptible():
        ctrl_c()
    assert caught == [signal.SIGINT]
