"""The one training loop: a budget, checkpoints, and the best weights on held-out scans."""

from __future__ import annotations

import contextlib
import copy
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from head_landmarks.files import whole_file
from head_landmarks.geometry import Array

from .cases import TrainingError
from .optimiser import optimisers
from .progress import Progress, Report

CHECKPOINT_SECONDS = 15.0
VALIDATIONS = 12


class Lesson(Protocol):
    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        """`done` is the share of the budget that is spent when the batch is used."""
        ...

    def loss(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor: ...


class Exam(Lesson, Protocol):
    def errors(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """Distances in mm; for the published recipe, squared errors."""
        ...


@dataclass(frozen=True)
class Budget:
    """Whichever runs out first. Only a budget of steps gives the same weights every time."""

    seconds: float = math.inf
    steps: float = math.inf

    def used(self, seconds: float, steps: int) -> float:
        return max(seconds / self.seconds, steps / self.steps)


def _fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 is twice as fast where the processor has it, and many times slower elsewhere."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def fast_arithmetic(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, _fast_dtype(device) is torch.bfloat16)


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """They make a CPU many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _channels_last(tensor: Tensor) -> Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats.get(tensor.ndim, torch.contiguous_format))


def fit(
    network: nn.Module,
    lesson: Lesson,
    exam: Exam | None,
    *,
    checkpoint: Path,
    budget: Budget,
    seed: int,
    device: torch.device,
    report: Report,
    rate: float = 1.0,
    epoch: int | None = None,
) -> Progress:
    """Train `network` in place, carrying on from `checkpoint` if there is one.

    With the steps of an `epoch` it follows the published recipe: a constant learning rate, no
    clipping, and the very lowest validation error of any epoch.
    """
    network.to(device)
    for parameter in network.parameters():
        parameter.data = _channels_last(parameter.data)
    steppers = optimisers(network, _fast_dtype(device))
    progress, best = Progress(checkpoint.stem, unit="" if epoch else "mm"), None
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(saved["network"])
        for stepper, state in zip(steppers, saved["optimisers"], strict=True):
            stepper.load_state_dict(state)
        progress, best = Progress(**saved["progress"]), saved["best"]

    def save() -> None:
        state = {
            "network": network.state_dict(),
            "optimisers": [stepper.state_dict() for stepper in steppers],
            "progress": vars(progress),
            "best": best,
        }
        with whole_file(checkpoint) as draft:
            torch.save(state, draft)

    def batch(source: Lesson, key: Sequence[int]) -> dict[str, Tensor]:
        # Each batch has its own seed, so that a resumed run sees what an unbroken one would.
        done = budget.used(progress.seconds, key[1]) if source is lesson else 1.0
        arrays = source.batch(np.random.default_rng([seed, *key]), done)
        return {name: _channels_last(torch.from_numpy(a).to(device)) for name, a in arrays.items()}

    def examine(exam: Exam) -> None:
        nonlocal best
        network.eval()
        with torch.no_grad(), autocast:
            errors = [exam.errors(network, batch(exam, (1, n))) for n in range(exam_batches)]
        progress.error = torch.cat(errors).mean().item()
        # Few scans are held out, so a difference under 3% is chance: the later one wins.
        if progress.error < (1 if epoch else 1.03) * progress.best:
            progress.best = min(progress.best, progress.error)
            best = copy.deepcopy(network.state_dict())

    autocast = fast_arithmetic(device)
    exam_batches = int(
        np.clip(
            min(budget.seconds / 20, budget.steps / 200),
            10 if epoch and budget.steps > 100 else 1,
            30,
        )
    )
    if exam and progress.step == 0:  # inherited weights compete too
        examine(exam)
    ahead = 2 if device.type == "cpu" else 12
    with ThreadPoolExecutor(ahead // 2) as pool, _without_denormals():
        queue = [pool.submit(batch, lesson, (0, progress.step + n)) for n in range(ahead)]
        clock = saved_at = time.monotonic()
        while progress.done < 1:
            queue.append(pool.submit(batch, lesson, (0, progress.step + ahead)))
            pace = min(1, (progress.step + 1) / 30) * min(1, 1.25 * (1 - progress.done))
            # Batches differ in kind, so the end is spent under the statistics that detection uses.
            network.train(progress.done < 0.85 or progress.step < 200)
            with autocast:
                loss = lesson.loss(network, queue.pop(0).result())
            value = loss.item()
            if not math.isfinite(value):
                raise TrainingError(f"the {progress.stage} pass diverged at step {progress.step}")
            loss.backward()
            if not epoch:
                nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            for stepper in steppers:
                stepper.param_groups[0]["lr"] = (1 if epoch else rate * pace) * stepper.defaults[
                    "lr"
                ]
                stepper.step()
                stepper.zero_grad()

            now, before = time.monotonic(), progress.done
            progress.loss = value if progress.step == 0 else 0.98 * progress.loss + 0.02 * value
            progress.step += 1
            progress.seconds += min(now - clock, 30)  # a pause or a sleeping laptop costs no budget
            progress.done, clock = min(1, budget.used(progress.seconds, progress.step)), now
            due = int(progress.done * VALIDATIONS) > int(before * VALIDATIONS)
            if exam and (due or (epoch and progress.step % epoch == 0)):
                examine(exam)
            if now - saved_at > CHECKPOINT_SECONDS or progress.done == 1:
                save()
                saved_at = now
            report(progress)
    if best is not None:
        network.load_state_dict(best)
    network.eval()
    return progress
