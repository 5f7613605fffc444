"""A fast network as an ONNX graph of 8-bit convolutions, which run several times faster on a CPU.

The U-Net's own `forward` writes the graph: its layers are swapped for ones that add nodes, and each
value carries what the real network computed on some typical inputs, which sets the 8-bit ranges.

Values in the graph are (x, y, z, channels) of one region, which onnxruntime takes for a batch of
slices. Its 2D convolution is far faster than its 3D one, so neighbouring slices become channels.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from head_landmarks.geometry import Array
from head_landmarks.networks import FIRST_LOGIT, CoarseNetwork, FineNetwork

LARGEST_WEIGHT = 63
"""Seven bits: without VNNI, x86 adds two products in 16 bits, which eight would overflow."""
HEADROOM = 1.1
"""Over the largest value in the typical inputs."""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """A string names an input or an earlier node's result; all else is a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array, value = np.asarray(value), f"c{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, value))
            names.append(value)
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]


@dataclass(frozen=True)
class Scale:
    """A byte stands for (byte - zero) x its channel's unit."""

    unit: Array
    zero: np.uint8

    @classmethod
    def covering(cls, sample: Tensor) -> Scale:
        low, high = (HEADROOM * end((0, 2, 3, 4)).numpy() for end in (sample.amin, sample.amax))
        high = np.maximum(high, 0.05 * high.max() + 1e-6)  # a silent channel may yet speak
        if low.min() >= 0:
            return cls(high / 255, np.uint8(0))
        zeros = np.arange(1, 255, dtype=np.float32)[:, None]
        units = np.maximum(high / (255 - zeros), -low / zeros)
        best = (units**2).sum(1).argmin()
        return cls(units[best], np.uint8(best + 1))


@dataclass(frozen=True)
class Value:
    """Bytes if it has a scale, and floats if not."""

    graph: Graph
    name: str
    sample: Tensor
    scale: Scale | None = None

    @cached_property
    def in_bytes(self) -> tuple[str, Scale]:
        if self.scale:
            return self.name, self.scale
        scale = Scale.covering(self.sample)
        in_units = self.graph.add("Mul", self.name, 1 / scale.unit)
        return self.graph.add("QuantizeLinear", in_units, np.float32(1), scale.zero), scale

    @cached_property
    def in_floats(self) -> tuple[str, Array]:
        """With the unit by which each channel is still to be multiplied."""
        if not self.scale:
            return self.name, np.ones(self.sample.shape[1], np.float32)
        return self.graph.add("Cast", self.name, to=TensorProto.FLOAT), self.scale.unit

    @property
    def real(self) -> str:
        return self.graph.add("Mul", *self.in_floats) if self.scale else self.name

    def __add__(self, other: Value) -> Value:
        return Value(
            self.graph, self.graph.add("Add", self.real, other.real), self.sample + other.sample
        )


def _pointwise(x: Value, convolution: nn.Conv3d) -> Value:
    name, unit = x.in_floats
    name = x.graph.add("MatMul", name, (convolution.weight.flatten(1).numpy() * unit).T)
    if convolution.bias is not None:
        name = x.graph.add("Add", name, convolution.bias.numpy())
    return Value(x.graph, name, convolution(x.sample))


def _from_input(x: Value, convolution: nn.Conv3d, bias: str | Array) -> str:
    """An input has its channels first, and a matrix product turns it round for nothing."""
    add, kernel = x.graph.add, convolution.weight.flatten(1).numpy()
    rows = add("Gemm", add("Flatten", x.name, axis=2), kernel.T, bias, transA=1)
    return add("Reshape", rows, add("Concat", add("Shape", x.name, start=2), [-1], axis=0))


def _stem(x: Value, layer: Any) -> Value:
    """In floats, since it sees the scan itself."""
    fused = fuse_conv_bn_eval(layer[0], layer[1])
    name = x.graph.add("Relu", _from_input(x, fused, fused.bias.numpy()))
    return Value(x.graph, name, layer(x.sample))


def _convolve(x: Value, layer: Any) -> Value:
    """Also rounds the layer's own kernel, so that torch runs the very same weights."""
    name, before = x.in_bytes
    unit = torch.from_numpy(before.unit)[:, None, None, None]
    kernel = layer[0].weight * unit
    step = kernel.abs().amax((1, 2, 3, 4), keepdim=True).clamp(min=1e-20) / LARGEST_WEIGHT
    layer[0].weight.copy_((kernel / step).round() * step / unit)

    fused, sample = fuse_conv_bn_eval(layer[0], layer[1]), layer(x.sample)
    after, kernel, bias = Scale.covering(sample), (fused.weight * unit).numpy(), fused.bias.numpy()
    steps = np.abs(kernel).max((1, 2, 3, 4)) / LARGEST_WEIGHT
    steps = np.maximum(steps, np.abs(bias) * 1e-9 + 1e-20)  # the bias must fit 32 bits
    planes = np.concatenate(np.moveaxis(kernel, 2, 0), 1) / steps[:, None, None, None]

    add, one = x.graph.add, np.float32(1)
    size, stride, padding = fused.kernel_size[0], fused.stride[0], fused.padding[0]
    if padding:
        name = add("Pad", name, [padding, 0, 0, 0] * 2, before.zero)
    shifted = [add("Slice", name, [n], [n + 1 - size or 2**31], [0], [stride]) for n in range(size)]
    name = add(
        "QLinearConv",
        *(add("Concat", *shifted, axis=3), one, before.zero),
        *(planes.round().astype(np.int8), steps / after.unit, np.int8(0)),
        *(one, after.zero),  # bytes end at zero, which is the ReLU
        (bias / steps).round().astype(np.int32),
        domain="com.microsoft",
        channels_last=1,
        strides=[stride] * 2,
        pads=[padding] * 4,
    )
    return Value(x.graph, name, sample, after)


def _doubled(x: Value, layer: nn.Upsample) -> Value:
    name = x.real
    for axis in (3, 2, 1):
        name = x.graph.add("Concat", name, name, axis=axis)
    shape = x.graph.add("Mul", x.graph.add("Shape", x.name), [2, 2, 2, 1])
    return Value(x.graph, x.graph.add("Reshape", name, shape), layer(x.sample))


class _Writer(nn.Module):
    """Stands in for a layer."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Value) -> Value:
        layer = self.layer
        if isinstance(layer, nn.Upsample):
            return _doubled(x, layer)
        if isinstance(layer, nn.Conv3d):
            return _pointwise(x, layer)
        assert isinstance(layer, nn.Sequential)
        if isinstance(layer[0], nn.Conv3d):
            return _stem(x, layer) if x.name == "image" else _convolve(x, layer)
        return nn.Sequential(*map(_Writer, layer))(x)


@torch.no_grad()
def quantise(
    network: CoarseNetwork | FineNetwork, typical: Mapping[str, Tensor]
) -> onnx.ModelProto:
    """The graph takes and gives what the network does, for a batch of one."""
    graph, body = Graph(), copy.copy(network.body)
    body._modules = {name: _Writer(layer) for name, layer in network.body.named_children()}
    add = graph.add
    image = Value(graph, "image", typical["image"])
    if isinstance(network, FineNetwork):
        wanted, atlas = typical["wanted"], Value(graph, "atlas", typical["atlas"])
        top, *below = (
            Value(
                graph,
                add("Gather", t.get_parameter("weight").numpy(), "wanted"),
                t(wanted)[..., None, None, None],
            )
            for t in network.identity
        )
        place = _from_input(atlas, network.atlas, top.name)
        top = Value(graph, place, network.atlas(atlas.sample) + top.sample)
        name, unit = body(image, [top, *below]).in_floats
        head: str | Array = add("Gather", network.head.weight.numpy() * unit, "wanted")
    else:
        name, unit = body(image).in_floats
        head = network.head.weight.flatten(1).numpy() * unit
    flat = add("Reshape", name, [-1, len(unit)])
    logits = add("Gemm", head, flat, np.float32(FIRST_LOGIT), transB=1)
    maps = add("Reshape", logits, add("Concat", [1, -1], add("Shape", "image", start=2), axis=0))

    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(typical[name].numpy().dtype), None
        )
        for name in (
            ("image", "atlas", "wanted") if isinstance(network, FineNetwork) else ["image"]
        )
    ]
    output = helper.make_tensor_value_info(maps, TensorProto.FLOAT, None)
    return helper.make_model(
        helper.make_graph(graph.nodes, "network", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )
