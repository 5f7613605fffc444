"""Speed and memory through every door, each beside its yardstick. Run it on an idle machine.

python Testing/benchmarks/speed.py [api|kernels|command|memory|batch|uses|panel|training]...

The inputs are made from the demo scan, with fresh noise, so that no cache has seen them.
"""

from __future__ import annotations

import compileall
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np
import SimpleITK
import tables  # noqa: F401 (it extends the path)

import dicom_writing
from head_landmarks import (
    Scan,
    align,
    detect,
    load_model,
    measure,
    read_landmarks,
    read_scan,
    register,
)
from head_landmarks.cores import usable_cores
from head_landmarks.formats.volumes import from_image
from support import CHECKOUT, COMMAND, DEMO, DEMO_LABELS, ENVIRONMENT, SLICER_PYTHON

RNG = np.random.default_rng()


def show(what: str, seconds: float, remark: str = "") -> float:
    print(f"| {what} | {seconds:.3g} s | {remark} |", flush=True)
    return seconds


def timed(action, repeats: int = 5, prepare=lambda: ()) -> float:
    times = []
    for _ in range(repeats):
        arguments = prepare()
        start = time.perf_counter()
        action(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*words) -> subprocess.CompletedProcess:
    return subprocess.run(
        list(map(str, words)), env=ENVIRONMENT, check=True, capture_output=True, text=True
    )


def make_image(size=(512, 512, 160), spacing=(0.47, 0.47, 1.2), body_slices=0) -> SimpleITK.Image:
    """The head, if asked on top of a trunk that fills most of each slice."""
    origin = np.array([0, 25, 10]) - np.multiply(size, spacing) / 2 + RNG.uniform(-3, 3, 3)
    head = SimpleITK.Resample(
        SimpleITK.ReadImage(str(DEMO)),
        size,
        outputOrigin=origin,
        outputSpacing=spacing,
        defaultPixelValue=-1000,
    )
    voxels = SimpleITK.GetArrayFromImage(head)
    voxels += RNG.integers(-12, 13, voxels.shape, np.int16) * (voxels > -990)
    y, x = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    trunk = np.where((x / 0.85) ** 2 + (y / 0.55) ** 2 < 1, 30, -1000).astype(np.int16)
    image = SimpleITK.GetImageFromArray(
        np.concatenate([np.broadcast_to(trunk, (body_slices, *trunk.shape)), voxels])
    )
    image.SetSpacing(spacing)
    image.SetOrigin(origin - [0, 0, body_slices * spacing[2]])
    return image


def whole_body(slices: int) -> SimpleITK.Image:
    return make_image(spacing=(0.9, 0.9, 1.0), body_slices=slices - 160)


def write_dicom(folder: Path, count: int) -> Path:
    heights = np.linspace(-80, 100, count)
    return dicom_writing.write(
        folder, dicom_writing.slices(read_scan(DEMO), heights, size=512, mm=(0.47, 0.47))
    )


def detection_seconds(device: str = "cpu") -> float:
    detect(DEMO, device=device)
    return timed(lambda image: detect(image, device=device), 9, lambda: [make_image()])


def api(folder: Path) -> None:
    ours = detection_seconds()
    for what, make in [
        ("128 x 128 x 40", lambda: make_image((128, 128, 40), (1.9, 1.9, 4.8))),
        ("a 512 x 512 x 1600 whole body", lambda: whole_body(1600)),
    ]:
        seconds = timed(lambda image: detect(image, device="cpu"), 3, lambda make=make: [make()])
        show(f"`detect` on {what}", seconds, f"{seconds / ours:.1f} times the head")
    scan, anchors = from_image(make_image()), {"nasion": (0.0, 50.0, 14.0)}
    show(
        "`detect` again with an anchor", timed(lambda: detect(scan, device="cpu", anchors=anchors))
    )
    chin = Scan.from_array(read_scan(DEMO).voxels[:25], read_scan(DEMO).geometry.matrix)

    def refuse() -> None:
        try:
            detect(chin, device="cpu")
        except Exception:
            return

    show("refusing a scan without a head, after every starting pose", timed(refuse))

    import torch

    from head_landmarks.networks import build_network
    from head_landmarks.settings import PRESETS

    def beside_the_paper(device: str, seconds: float) -> None:
        network = build_network(PRESETS["paper"], "coarse", 22).eval().to(device)
        tile = torch.randn(1, 1, 42, 42, 42, device=device)
        with torch.inference_mode():
            network(tile)
            paper = timed(lambda: [network(tile).sum().item() for _ in range(20)], 1)
        show(f"the paper's cascade: 20 tiles of 42³, torch float32, {device}", paper)
        remark = f"**{paper / seconds:.0f} times as fast**"
        show(f"`detect` on a loaded 512 x 512 x 160 scan, {device}", seconds, remark)

    beside_the_paper("cpu", ours)
    if torch.cuda.is_available():
        beside_the_paper("cuda", detection_seconds("cuda"))


def kernels(folder: Path) -> None:
    """On one core: the fine network beside the best that a plain matrix product does."""
    import onnxruntime
    import torch
    from onnx import TensorProto, helper, numpy_helper
    from torch.utils.flop_counter import FlopCounterMode

    from head_landmarks.backends import load_torch_network

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def rate(graph: bytes, inputs: dict, operations: float) -> tuple[float, float]:
        session = onnxruntime.InferenceSession(graph, options)
        seconds = timed(lambda: session.run(None, inputs), 200)
        return seconds, operations / seconds / 1e9

    def product(operator: str, left: type, right: type, result: int) -> float:
        a = RNG.integers(0, 60, (512, 512))
        graph = helper.make_graph(
            [helper.make_node(operator, ["a", "b"], ["c"])],
            "product",
            [
                helper.make_tensor_value_info(
                    "a", helper.np_dtype_to_tensor_dtype(np.dtype(left)), None
                )
            ],
            [helper.make_tensor_value_info("c", result, None)],
            [numpy_helper.from_array(a.astype(right), "b")],
        )
        made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return rate(made.SerializeToString(), {"a": a.astype(left)}, 2 * 512**3)[1]

    inputs = {
        "image": RNG.random((1, 24, 12, 12, 12), np.float32),
        "atlas": RNG.random((1, 4, 12, 12, 12), np.float32),
        "wanted": np.zeros(1, np.int64),
    }
    with FlopCounterMode(display=False) as counter:
        load_torch_network(load_model(), "fine")(*map(torch.from_numpy, inputs.values()))
    seconds, ours = rate(
        (load_model().folder / "fine.onnx").read_bytes(), inputs, counter.get_total_flops()
    )
    floats = product("MatMul", np.float32, np.float32, TensorProto.FLOAT)
    integers = product("MatMulInteger", np.uint8, np.int8, TensorProto.INT32)
    show(
        "one region through the fine network, on one core",
        seconds,
        f"{ours:.0f} billion operations a second: {ours / integers:.0%} of an 8-bit matrix "
        f"product's {integers:.0f}, and {ours / floats:.1f} times a float32 one's",
    )


def uses(folder: Path) -> None:
    path, image = folder / "scan.nii", make_image()
    SimpleITK.WriteImage(image, str(path))
    one, other = detect(image), detect(make_image())
    for name, action in [
        ("align", lambda: align(one)),
        ("measure", lambda: measure(one)),
        ("register", lambda: register(one, other)),
    ]:
        show(f"`{name}` on landmarks", timed(action, 20))
    resample = (
        "import numpy, SimpleITK as s, sys; i = s.ReadImage(sys.argv[1]); "
        "s.WriteImage(s.Resample(i, s.Euler3DTransform((0, 0, 0), 0.1, 0, 0)), "
        "sys.argv[2], True, 1)"
    )
    out = folder / "out.nii.gz"
    floor = timed(lambda: process(sys.executable, "-c", resample, path, out), 3)
    ours = timed(lambda: process(*COMMAND, "align", path, "-o", out, "--overwrite"), 3)
    show(
        "the command `align`",
        ours,
        f"{ours / floor:.1f} times SimpleITK only reading, turning and writing it",
    )
    for n in range(1000):
        one.save(folder / f"many/{n}.mrk.json")
    for n in range(1000):
        read_landmarks(DEMO_LABELS).save(folder / f"truth/{n}.mrk.json")
    show(
        "the command `evaluate` on 1,000 cases",
        timed(lambda: process(*COMMAND, "evaluate", folder / "many", folder / "truth"), 1),
    )
    words = ["shapes", folder / "many", "-o", folder / "shapes.txt"]
    show("the command `shapes` on 1,000 cases", timed(lambda: process(*COMMAND, *words), 1))


READ_FILE = "import numpy, SimpleITK as s, sys; s.ReadImage(sys.argv[1])"
READ_SERIES = """
import numpy, SimpleITK as s, sys
s.ReadImage(s.ImageSeriesReader.GetGDCMSeriesFileNames(sys.argv[1]))
"""


def command(folder: Path) -> None:
    image, detection = make_image(), detection_seconds()
    for name in ("scan.nii", "scan.nii.gz", "300 DICOM slices"):
        path = folder / name
        write_dicom(path, 300) if "DICOM" in name else SimpleITK.WriteImage(image, str(path))
        reading = timed(
            lambda path=path: process(
                sys.executable, "-c", READ_SERIES if path.is_dir() else READ_FILE, path
            )
        )
        ours = timed(
            lambda path=path: process(
                *COMMAND, "detect", path, "-o", folder / "out.mrk.json", "--overwrite"
            )
        )
        show(
            f"the command from a cold start, {name}",
            ours,
            f"{ours / reading:.1f} times a process that only reads it; "
            f"{ours / (reading + detection):.1f} times that plus the detection",
        )


def peak_megabytes(*words) -> float:
    """Of the largest process that the command starts."""
    code = (
        "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(process(sys.executable, "-c", code, *words).stdout.split()[-1]) / 1024


def memory(folder: Path) -> None:
    for slices in (300, 3000):
        path = folder / f"body{slices}.nii"
        SimpleITK.WriteImage(
            whole_body(slices)
            if slices < 1000
            else make_image(spacing=(0.9, 0.9, 0.6), size=(512, 512, 300), body_slices=2700),
            str(path),
        )
        words = [*COMMAND, "detect", path, "-o", folder / "out.mrk.json", "--overwrite"]
        size = path.stat().st_size / 2**20
        show(
            f"the command on 512 x 512 x {slices}",
            timed(lambda words=words: process(*words), 3),
            f"peak {peak_megabytes(*words):.0f} MB for a scan of {size:.0f} MB",
        )
        path.unlink()


BARE_BATCH = """
import sys, SimpleITK as s
from head_landmarks import detect
from pathlib import Path
for path in map(Path, sys.argv[1:]):
    files = s.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else str(path)
    detect(s.ReadImage(files))
"""


def children_megabytes(pid: int) -> float:
    import psutil

    parent = psutil.Process(pid)
    return sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)]) / 2**20


def batch(folder: Path) -> None:
    originals = [write_dicom(folder / "series", 40)]
    for name, size, spacing in [
        ("a.nii.gz", (512, 512, 160), (0.47, 0.47, 1.2)),
        ("b.nii.gz", (512, 512, 36), (0.47, 0.47, 5.0)),
        ("c.nrrd", (512, 512, 64), (0.47, 0.47, 3.0)),
        ("d.mha", (256, 256, 180), (0.95, 0.95, 1.0)),
    ]:
        SimpleITK.WriteImage(make_image(size, spacing), str(folder / name))
        originals.append(folder / name)
    (scans := folder / "scans").mkdir()
    cases = []
    for n in range(200):
        original = originals[n % len(originals)]
        cases.append(scans / f"{n:03}-{original.name}")
        shutil.copytree(
            original, cases[-1], copy_function=os.link
        ) if original.is_dir() else os.link(original, cases[-1])

    def bare() -> None:
        cores, one = (
            usable_cores(),
            dict.fromkeys(
                ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"],
                "1",
            ),
        )
        runs = [
            subprocess.Popen(
                [sys.executable, "-c", BARE_BATCH, *cases[n::cores]], env=ENVIRONMENT | one
            )
            for n in range(cores)
        ]
        assert [run.wait() for run in runs] == [0] * cores

    floor = show(
        "200 mixed cases, only read by SimpleITK and detected, one process per core", timed(bare, 1)
    )
    words, sizes, start = [*COMMAND, "detect", scans, "-o", folder / "out"], [], time.perf_counter()
    with subprocess.Popen(
        words, env=ENVIRONMENT, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as run:
        for n, _ in enumerate(run.stderr):
            if n < 190 and n % 5 == 0:  # asking takes time too
                sizes.append(children_megabytes(run.pid))
    ours = time.perf_counter() - start
    early, late = max(sizes[:10]), max(sizes[-10:])
    show(
        "the same as a batch, with table and report",
        ours,
        f"{floor / ours:.0%} of that rate; peak {early:.0f} MB early, {late:.0f} MB late",
    )
    show("the same batch again, all kept", timed(lambda: process(*words), 1))


def panel(folder: Path) -> None:
    SimpleITK.WriteImage(make_image(), str(folder / "scan.nii"))
    for n in range(4):
        SimpleITK.WriteImage(make_image(), str(folder / f"case{n}.nii.gz"))
    process(*COMMAND, "detect", *folder.glob("case*"), "-o", folder / "results")
    figures = json.loads(
        process(
            SLICER_PYTHON,
            Path(__file__).with_name("panel_timing.py"),
            folder / "scan.nii",
            folder / "results",
        ).stdout
    )
    for what, seconds in figures.items():
        show(what, seconds, "in the test host")


def training(folder: Path) -> None:
    import torch

    from head_landmarks.intensity import check_intensities
    from head_landmarks.networks import build_network
    from head_landmarks_training.cases import Case, targets
    from head_landmarks_training.fast_lessons import FineLesson
    from head_landmarks_training.fitting import Budget, fit

    model = load_model()
    case = Case(
        "head",
        check_intensities(from_image(make_image())),
        *targets(read_landmarks(DEMO_LABELS), model.landmark_set.names),
    )
    lesson = FineLesson([case], model.atlas, model.landmark_set, model.settings)
    patches = timed(lambda: [lesson.batch(RNG) for _ in range(10)], 3) / 10
    ready = [lesson.batch(np.random.default_rng([0, 0, n])) for n in range(63)]
    made_before = SimpleNamespace(batch=lambda rng, done: ready.pop(0), loss=lesson.loss)

    def step(source, name: str) -> float:
        run = fit(
            build_network(model.settings, "fine", 22),
            source,
            None,
            checkpoint=folder / f"{name}.pt",
            budget=Budget(steps=60),
            seed=0,
            device=torch.device("cpu"),
            report=lambda _: None,
        )
        return run.seconds / run.step

    step(lesson, "warm")
    bare, whole = step(made_before, "bare"), step(lesson, "whole")
    show(
        "a training step of the fine pass",
        whole,
        f"{1 - bare / whole:.0%} of it goes if the patches are ready-made; "
        f"they take {patches:.3f} s of one core",
    )


def main() -> None:
    compileall.compile_dir(CHECKOUT / "HeadLandmarks", quiet=1)  # as installing does
    parts = {
        part.__name__: part
        for part in (api, kernels, command, memory, batch, uses, panel, training)
    }
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = (
        text.partition("model name")[2].splitlines()[0].strip("\t: ")
        if "model name" in text
        else platform.processor()
    )
    print(
        f"{usable_cores()} cores of {name}, {'with' if 'avx512f' in text else 'without'} AVX-512\n"
    )
    print("| What | Median time | |\n| --- | --- | --- |")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
