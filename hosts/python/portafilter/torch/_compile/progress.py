"""Says, every few seconds, that a first call is still searching."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

INTERVAL_SECONDS = 5.0

_log = logging.getLogger("portafilter")
# Of this process.
_seconds = 0.0
_layers = 0


@contextlib.contextmanager
def searching(layers: int) -> Iterator[None]:
    """For the first run of a region with that many layers."""
    global _seconds, _layers
    began, finished = time.monotonic(), threading.Event()

    def spent() -> float:
        return _seconds + time.monotonic() - began

    def tell() -> None:
        while not finished.wait(INTERVAL_SECONDS - spent() % INTERVAL_SECONDS):
            _log.warning(
                "portafilter is tuning, as cudnn.benchmark is on: %.0f s so far, "
                "%d layers done and %d under way",
                *(spent(), _layers, layers),
            )

    teller = threading.Thread(target=tell, daemon=True)
    teller.start()
    try:
        yield
    finally:
        finished.set()
        teller.join()
        _seconds, _layers = spent(), _layers + layers
