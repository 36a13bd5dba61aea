"""Turning a signal that would end the process into a request to stop after the step."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_STOP_REQUESTS = {signal.SIGINT, signal.SIGTERM}
# The others that end a process by default. Faults such as SIGSEGV are left out: nothing can go on after those.
_OTHER_NAMES = (
    "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGVTALRM", "SIGPROF", "SIGXCPU", "SIGXFSZ",
    "SIGPIPE", "SIGPOLL", "SIGPWR", "SIGSTKFLT", "SIGABRT", "SIGSYS", "SIGTRAP", "SIGBREAK",
)  # fmt: skip


def _signals_to_catch() -> set[int]:
    if threading.current_thread() is not threading.main_thread():
        return set()
    others = {getattr(signal, name) for name in _OTHER_NAMES if hasattr(signal, name)}
    if hasattr(signal, "SIGRTMIN"):
        others |= set(range(signal.SIGRTMIN, signal.SIGRTMAX + 1))
    # One that is ignored, as SIGHUP is under nohup, or that the program handles itself, ends nothing.
    return _STOP_REQUESTS | {number for number in others if signal.getsignal(number) == signal.SIG_DFL}


class Signals:
    def __init__(self) -> None:
        self.received = 0
        """The number of the signal, once there has been one."""

    def _note(self, number: int, frame: object) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """A second Ctrl-C does not wait for the step to end."""
        self.received = 0
        previous = {number: signal.signal(number, self._note) for number in _signals_to_catch()}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
