"""One run at a time in an output folder, on any file system.

Object stores have no locks and no atomic rename, but they do list what was just written. So a run
keeps writing empty files named `_alive-RUN-TIME`, and goes ahead once it sees nobody else's.
"""

import re
import threading
import time
import uuid
from contextlib import suppress

from clustering_spark.engine.files import Location
from clustering_spark.engine.progress import report
from clustering_spark.errors import InputError, StorageError
from clustering_spark.io.tidy import tidy

BEAT_SECONDS = 2.0
# A run that has been silent this long is taken for dead. If it wakes, it cannot publish.
LEASE_SECONDS = 12.0
RUN_ID = "[0-9a-f]{24}"
_BEAT = re.compile(rf"_alive-({RUN_ID})-(\d+)")


class Claim:
    def __init__(self, folder: Location) -> None:
        # Ordered by time: of two runs that start together, the earlier one goes on.
        self.id = f"{time.time_ns():016x}{uuid.uuid4().hex[:8]}"
        self._folder = folder
        self._beats: list[Location] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def take(self) -> None:
        """Return once every other run in the folder has left or died."""
        self._beat()
        self._thread.start()
        started = time.time()
        first = latest = self._rivals()
        if first and time.time() < max(first.values()) + LEASE_SECONDS:
            report("Waiting to see whether another run is still writing to the output")
        while latest and time.time() < min(max(latest.values()), started) + LEASE_SECONDS:
            if any(run < self.id and at > first.get(run, 0) for run, at in latest.items()):
                break
            time.sleep(BEAT_SECONDS / 10)
            latest = self._rivals()
        if any(at > first.get(run, 0) for run, at in latest.items()):
            raise InputError(
                f"Another run is writing to {self._folder}. Wait for it, or give another --output."
            )
        for child in self._folder.children() if latest else ():
            if (beat := _BEAT.fullmatch(child.name)) and beat[1] in latest:
                child.delete()

    def release(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        tidy(lambda: self._keep_only(0))

    def _rivals(self) -> dict[str, float]:
        """When each other run last showed that it is alive."""
        beats = (_BEAT.fullmatch(child.name) for child in self._folder.children())
        return dict(sorted((b[1], int(b[2]) / 1e6) for b in beats if b and b[1] != self.id))

    def _beat(self) -> None:
        beat = self._folder / f"_alive-{self.id}-{time.time_ns() // 1000}"
        # Noted first: a write may take effect and fail all the same.
        self._beats.append(beat)
        beat.write_bytes(b"")
        # Two stay, so that a listing made meanwhile still finds one.
        self._keep_only(2)

    def _keep_only(self, count: int) -> None:
        while len(self._beats) > count:
            self._beats[0].delete()
            del self._beats[0]

    def _keep_beating(self) -> None:
        while not self._stop.wait(BEAT_SECONDS):
            # One failed write must not silence a run that goes on for hours.
            with suppress(StorageError):
                self._beat()
