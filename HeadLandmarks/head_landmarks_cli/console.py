"""Progress on a terminal, and plain lines everywhere else."""

from __future__ import annotations

import contextlib
import logging
import logging.handlers
import os
import sys
from collections.abc import Iterator
from typing import Any


class Bars:
    """One bar per stage. Slicer has no tqdm, so under it there are only lines."""

    def __init__(self) -> None:
        self._shown = "slicer" not in sys.modules and sys.stderr.isatty()
        self._stage = ""
        self._bar: Any = None
        self._tenths = 0

    def show(self, stage: str, done: float, detail: str = "", *, log: bool = False) -> None:
        """With `log`, a file or a pipe gets a line at every tenth."""
        if stage != self._stage:
            self.close()
            self._stage, self._tenths = stage, 0
            if self._shown:
                from tqdm import tqdm

                layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
                self._bar = tqdm(
                    desc=stage, total=1.0, initial=done, bar_format=layout, smoothing=0, miniters=0
                )
        if self._bar is not None:
            self._bar.set_postfix_str(detail, refresh=False)
            self._bar.update(done - self._bar.n)
        elif log and int(10 * done) > self._tenths:
            self._tenths = int(10 * done)
            self.say(f"{stage} {done:.0%} {detail}".rstrip())

    def say(self, line: str) -> None:
        if self._bar is not None:
            self._bar.write(line, file=sys.stderr)
        else:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    """Drop what the C libraries print about a bad file, since our own error names the cause.

    Our own remarks are held back until that is over.
    """
    if sys.__stderr__ is None:  # a windowed application has nothing to silence
        yield
        return
    log = logging.getLogger("head_landmarks")
    handlers = log.handlers
    log.handlers = [logging.handlers.MemoryHandler(10**6, logging.CRITICAL, h) for h in handlers]
    sys.stderr.flush()
    original = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)
        for held in log.handlers:
            held.close()
        log.handlers = handlers
