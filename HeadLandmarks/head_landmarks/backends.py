"""Running a model's networks: onnxruntime on the CPU, torch on a GPU."""

from __future__ import annotations

import importlib.util
import platform
import re
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .cores import MOST_THREADS, in_parallel, usable_cores
from .errors import DeviceError, ModelError
from .geometry import Array
from .model import WEIGHTS, Model
from .predictors import Inputs, Network, Predictor, network_predictor

if TYPE_CHECKING:
    import torch

DEVICES = "auto, cpu, cuda, cuda:N, mps or torch-cpu"


def likely_gpu() -> str | None:
    """The GPU that torch could probably use, found without the seconds that importing it takes."""
    if sys.modules.get("torch") is None and importlib.util.find_spec("torch") is None:
        return None
    if shutil.which("nvidia-smi"):
        return "cuda"
    return "mps" if (platform.system(), platform.machine()) == ("Darwin", "arm64") else None


def choose_device(model: Model, device: str) -> str:
    """`auto` takes a GPU where it wins: the fast network is done before torch has been imported."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?|mps|torch-cpu", device):
        raise DeviceError(f"unknown device '{device}': choose {DEVICES}")
    if model.settings.predictor == "forest":
        return "cpu"
    if device != "auto":
        return device
    worth_it = model.settings.predictor != "fast" or "torch" in sys.modules
    return (worth_it and likely_gpu()) or "cpu"


@lru_cache(maxsize=6)
def load_predictor(model: Model, device: str) -> Predictor:
    if model.settings.predictor == "forest":
        return _forest_predictor(model)
    networks = {}
    for stage in model.settings.stages:
        if device == "cpu":
            networks[stage] = _onnx_network(model, stage)
        else:
            target = torch_device(device)
            networks[stage] = torch_runner(load_torch_network(model, stage), target)
    return network_predictor(networks, model.atlas, model.settings)


def _forest_predictor(model: Model) -> Predictor:
    try:
        from .forest import ForestPredictor, Trees, reach_of
    except ImportError as error:
        raise DeviceError(f"a forest needs {error.name}: install the extra [forest]") from None

    settings, forests = model.settings, {}
    try:
        with np.load(model.folder / WEIGHTS, allow_pickle=False) as stored:
            for stage, mm in zip(
                settings.stages, (settings.coarse_mm, *settings.fine_mm), strict=True
            ):
                forests[stage] = Trees(*(stored[f"{stage}.{name}"] for name in Trees._fields))
                forests[stage].check(len(model.atlas), reach_of(mm))
    except Exception as error:
        raise ModelError(f"{model.folder / WEIGHTS} is damaged: {error}") from None
    return ForestPredictor(forests, len(model.atlas))


def _onnx_network(model: Model, stage: str) -> Network:
    try:
        import onnxruntime
    except ImportError as error:
        raise DeviceError(
            f"detection needs the package onnxruntime ({error}); install it with "
            "'python -m pip install onnxruntime', or in Slicer with PythonSlicer for python"
        ) from None

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # The fast fine pass's regions run side by side, so each needs only one thread.
    side_by_side = (model.settings.predictor, stage) == ("fast", "fine")
    options.intra_op_num_threads = 1 if side_by_side else min(usable_cores(), MOST_THREADS)
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")
    path = model.folder / f"{stage}.onnx"
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise ModelError(f"{path} is damaged: {error}") from None

    # numpy's short calls would fight over the interpreter, so one thread samples while others run.
    sampling = threading.Lock()

    def run(make: Callable[[], Inputs]) -> Array:
        with sampling:
            inputs = {name: a[None] for name, a in make().items()}
        return session.run(None, inputs)[0]

    return lambda makers: np.concatenate(in_parallel(run, makers))


def torch_device(device: str) -> torch.device:
    try:
        import torch
    except ImportError:
        raise DeviceError(f"the device '{device}' needs torch, which is not installed") from None

    chosen = torch.device(device.removeprefix("torch-"))
    present = {
        "cpu": 1,
        "cuda": torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if (chosen.index or 0) >= present[chosen.type]:
        raise DeviceError(f"torch finds no device '{device}' on this machine")
    return chosen


def load_torch_network(model: Model, stage: str) -> torch.nn.Module:
    import torch

    from .networks import build_network

    network = build_network(model.settings, stage, len(model.atlas))
    try:
        with np.load(model.folder / WEIGHTS, allow_pickle=False) as stored:
            names = network.state_dict()
            network.load_state_dict({n: torch.from_numpy(stored[f"{stage}.{n}"]) for n in names})
    except Exception as error:
        raise ModelError(f"{model.folder / WEIGHTS} is damaged: {error}") from None
    return network.eval()


def torch_runner(network: torch.nn.Module, target: torch.device) -> Network:
    import torch

    def run(makers: Sequence[Callable[[], Inputs]]) -> Array:
        regions = in_parallel(lambda make: make(), makers)
        inputs = {name: np.stack([region[name] for region in regions]) for name in regions[0]}
        try:
            with torch.inference_mode(), torch.backends.cudnn.flags(True, allow_tf32=False):
                tensors = {name: torch.from_numpy(a).to(target) for name, a in inputs.items()}
                return network.to(target)(**tensors).cpu().numpy()
        except RuntimeError as error:  # running out of memory included
            raise DeviceError(f"the device '{target}' failed: {error}") from None

    return run
