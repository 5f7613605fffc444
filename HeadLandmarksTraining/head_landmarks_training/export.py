"""Writing trained networks into a model folder, for torch and for onnxruntime."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from head_landmarks.geometry import Array
from head_landmarks.model import WEIGHTS
from head_landmarks.networks import CoarseNetwork, FineNetwork, PaperNetwork
from head_landmarks.predictors import Inputs

from .quantising import quantise


def write_networks(
    networks: Mapping[str, nn.Module], typical: Mapping[str, Inputs], folder: Path
) -> None:
    """`typical` inputs of each fast network set its 8-bit ranges. torch's kernels are float16."""
    folder.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Array] = {}
    for stage, network in networks.items():
        network.cpu().eval()
        if isinstance(network, CoarseNetwork | FineNetwork):
            graph = quantise(network, {n: torch.from_numpy(a) for n, a in typical[stage].items()})
        else:
            assert isinstance(network, PaperNetwork)
            graph = _in_floats(network)
        (folder / f"{stage}.onnx").write_bytes(graph.SerializeToString())
        for name, tensor in network.state_dict().items():
            stored = tensor.half() if tensor.ndim == 5 else tensor
            arrays[f"{stage}.{name}"] = stored.contiguous().numpy()
    np.savez(folder / WEIGHTS, allow_pickle=False, **arrays)


def _in_floats(network: PaperNetwork) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter needs no further package, and its graphs run in older onnxruntimes.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, network.channels, 15, 15, 15),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": {2: "x", 3: "y", 4: "z"}},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())
