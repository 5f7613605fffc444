"""A child process that runs calls, stays alive between them, and can be ended at any moment.

Calls and answers are pickled over its standard streams, which only its parent holds.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from .errors import HeadLandmarksError, describe
from .files import create_ascii_temporary_directory

_START = "import sys; sys.path[:0] = sys.argv[1:]; from head_landmarks.worker import serve; serve()"
_EXIT_TIMEOUT_SECONDS = 5.0


@dataclass(frozen=True)
class Message:
    kind: Literal["progress", "result", "error"]
    value: Any


class WorkerDied(HeadLandmarksError):
    """The child ended without an answer."""


def _pump(stream: IO[bytes], into: queue.SimpleQueue[Any]) -> None:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), stream:
        while True:
            into.put(pickle.load(stream))


def _delete_after_exit(directory: tempfile.TemporaryDirectory[str]) -> None:
    """Retry, since the child's own children may still have files open there. Raises `OSError`."""
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return directory.cleanup()
        time.sleep(0.02)
    directory.cleanup()


@dataclass(frozen=True)
class _Child:
    process: subprocess.Popen[bytes]
    listener: threading.Thread
    """Ends when the interpreter has exited, even if `process` is only its launcher."""
    temporary_directory: tempfile.TemporaryDirectory[str]
    """The parent deletes it, because a killed child can't delete its copies of scans."""


class Worker:
    def __init__(self, threads: int | None = None, folders: Sequence[Path] = ()) -> None:
        """`folders` hold any packages besides this one that the calls need."""
        self._threads, self._folders = threads, [Path(__file__).resolve().parents[1], *folders]
        self._child: _Child | None = None
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def _start(self) -> _Child:
        # Inside Slicer the interpreter is the application itself.
        python = ("slicer" in sys.modules and shutil.which("PythonSlicer")) or sys.executable
        limits = {"OPENBLAS_NUM_THREADS": "1"}
        if self._threads:
            limits["OMP_NUM_THREADS"] = limits["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(
                self._threads
            )
        temporary_directory = create_ascii_temporary_directory()
        process = subprocess.Popen(
            [python, "-P", "-c", _START, *map(str, self._folders)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | limits | {"TMPDIR": temporary_directory.name},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        messages = self._messages = queue.SimpleQueue()

        def listen() -> None:
            assert process.stdout
            _pump(process.stdout, messages)
            died = f"the process crashed or ran out of memory (exit code {process.wait()})"
            messages.put(Message("error", WorkerDied(died)))

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        return _Child(process, listener, temporary_directory)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Start a call. What a generator yields comes back as progress, before its result."""
        self._send(function, arguments, answered=True)

    def start_with(self, function: Callable[..., Any], *arguments: Any) -> None:
        """If no child is running, start one on a call whose outcome nobody waits for."""
        if self._child is None:
            self._send(function, arguments, answered=False)

    def _send(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], answered: bool
    ) -> None:
        if self._child is None or self._child.process.poll() is not None:
            self.close()
            self._child = self._start()
        stdin = self._child.process.stdin
        assert stdin
        with contextlib.suppress(OSError):  # it has just died, which `poll` will report
            pickle.dump((function, arguments, answered), stdin)
            stdin.flush()

    def poll(self, seconds: float | None) -> Message | None:
        try:
            return self._messages.get(timeout=seconds)
        except queue.Empty:
            return None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.submit(function, *arguments)
        while (message := self._messages.get()).kind == "progress":
            pass
        if message.kind == "error":
            raise message.value
        return message.value

    def close(self) -> None:
        """End the child, wait until it has released its files, and delete its temporary ones.

        Its own children, and one behind a launcher, end when their input does.
        """
        child, self._child = self._child, None
        if child is not None:
            assert child.process.stdin
            with contextlib.suppress(OSError):
                child.process.stdin.close()
            child.process.kill()
            child.listener.join(_EXIT_TIMEOUT_SECONDS)
            _delete_after_exit(child.temporary_directory)


_answerers: list[Callable[[Message], None]] = []


def tell(progress: Any) -> None:
    """Pass this to a call that reports its progress through a function."""
    for answer in _answerers:
        answer(Message("progress", progress))


def serve() -> None:
    # Libraries print to the standard streams, so the conversation moves to private copies.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            _pump(calls, waiting)
        finally:
            os._exit(0)

    def answer(message: Message) -> None:
        if answered:
            answers.write(pickle.dumps(message))
            answers.flush()

    _answerers.append(answer)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments, answered = waiting.get()
        try:
            result = function(*arguments)
            if isinstance(result, Generator):
                try:
                    while True:
                        answer(Message("progress", next(result)))
                except StopIteration as stop:
                    result = stop.value
            answer(Message("result", result))
        except HeadLandmarksError as error:
            answer(Message("error", error))
        except Exception as error:
            answer(Message("error", HeadLandmarksError(describe(error))))
