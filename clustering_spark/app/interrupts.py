"""Ctrl-C and SIGTERM end a job at a point from which it can clear up."""

import _thread
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

_POLL_SECONDS = 0.05
# Some programs send one signal twice. A Ctrl-C that comes later than this means "now".
_PATIENCE_SECONDS = 2.0


class Interrupts:
    """Raises KeyboardInterrupt, but never inside a call to the JVM.

    Such a call would go on there, and write into a folder that has been removed meanwhile.
    `cancel` makes it return.
    """

    def __init__(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel
        self._received_at: float | None = None
        self._held = threading.Event()
        self._replaced: dict[int, Any] = {}

    @property
    def received(self) -> bool:
        return self._received_at is not None

    def listen(self) -> None:
        """Call it again once Spark has started, since PySpark sets a handler of its own."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._replaced.setdefault(number, signal.signal(number, self._handle))

    def hold(self) -> None:
        """Let the job run to its end: it is publishing or clearing up."""
        self._held.set()

    def close(self) -> None:
        self.hold()
        for number, handler in self._replaced.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._received_at is None:
            self._received_at = time.monotonic()
            threading.Thread(target=self._insist, daemon=True).start()
        elif number == signal.SIGINT and time.monotonic() > self._received_at + _PATIENCE_SECONDS:
            os._exit(1)
        if self._held.is_set() or isinstance(sys.exc_info()[1], KeyboardInterrupt):
            return
        modules = (
            caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame)
        )
        if not any(name.startswith("py4j.") for name in modules):
            raise KeyboardInterrupt

    def _insist(self) -> None:
        while not self._held.wait(_POLL_SECONDS):
            _thread.interrupt_main(signal.SIGTERM)
            with suppress(Exception):  # The signal may have ended the JVM too.
                self._cancel()
