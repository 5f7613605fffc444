"""The packages that Slicer doesn't bundle. Nothing is installed without asking, and no installed
package is changed."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from head_landmarks.errors import HeadLandmarksError
from head_landmarks.model import Model

_PACKAGES = {
    "onnxruntime": ("onnxruntime>=1.23", 25),
    "onnx": ("onnx>=1.17", 20),
    "numba": ("numba>=0.61", 60),
    "sklearn": ("scikit-learn>=1.6", 10),
}
"""The requirement, and about how many MB its download is."""
_TORCH_VERSION = ">=2.13"
_INSTALL_ERRORS = (RuntimeError, OSError, subprocess.CalledProcessError)


def is_installed(name: str) -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec(name) is not None


def is_torch_supported() -> bool:
    """Slicer for macOS is built for x86-64, where torch ends at 2.2.2 and requires numpy 1."""
    return (platform.system(), platform.machine()) != ("Darwin", "x86_64")


@contextlib.contextmanager
def _pin_installed_packages() -> Iterator[Path]:
    """Yield a pip constraints file with the version of every installed package.

    PIP_CONSTRAINT also names it, for the PyTorch extension, which has no such parameter.
    """
    names = {entry.metadata.get("Name") for entry in importlib.metadata.distributions()}
    pins = sorted(f"{name}=={importlib.metadata.version(name)}" for name in names if name)
    previous = os.environ.get("PIP_CONSTRAINT")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "constraints.txt")
        path.write_text("\n".join(pins), "utf-8")
        # pip splits the variable at spaces, which a URL doesn't contain.
        os.environ["PIP_CONSTRAINT"] = f"{previous or ''} {path.as_uri()}".strip()
        try:
            yield path
        finally:
            del os.environ["PIP_CONSTRAINT"]
            if previous is not None:
                os.environ["PIP_CONSTRAINT"] = previous


class Packages:
    def __init__(self) -> None:
        self._offered: set[str] = set()

    def offer_again(self) -> None:
        self._offered.clear()

    def _confirm_once(self, name: str, question: str) -> bool:
        first = name not in self._offered
        self._offered.add(name)
        return first and slicer.util.confirmOkCancelDisplay(question)

    def need(self, name: str) -> None:
        if is_installed(name):
            return
        requirement, size = _PACKAGES[name]
        package = requirement.partition(">")[0]
        question = _(
            "This needs the Python package {name}, a download of about {size} MB. No installed "
            "package is changed, and no scan leaves this computer. Install it now?"
        ).format(name=package, size=size)
        if self._confirm_once(name, question):
            # On failure Slicer shows pip's log in a dialog, and the error below follows it.
            with contextlib.suppress(*_INSTALL_ERRORS), _pin_installed_packages() as constraints:
                importlib.import_module("slicer.packaging").pip_ensure(
                    requirement,
                    constraints=constraints,
                    prompt_install=False,
                    requester="HeadLandmarks",
                )
        if not is_installed(name):
            raise HeadLandmarksError(
                _(
                    "{name} is not installed. To install it offline, run 'PythonSlicer -m pip "
                    "download {name} -d wheels' on a connected computer of the same kind, copy "
                    "that folder here, and run 'PythonSlicer -m pip install --no-index "
                    "--find-links wheels {name}'. PythonSlicer is in Slicer's bin folder"
                ).format(name=package)
            )

    def need_for(self, model: Model) -> None:
        self.need("numba" if model.settings.predictor == "forest" else "onnxruntime")

    def offer_torch(self) -> None:
        """Through the PyTorch extension, if it is there. Detection does without."""
        if is_installed("torch") or not is_installed("PyTorchUtils") or not is_torch_supported():
            return
        question = _("This needs PyTorch, a download of up to 3 GB. Install it now?")
        if not self._confirm_once("torch", question):
            return
        import PyTorchUtils

        try:
            with _pin_installed_packages():
                PyTorchUtils.PyTorchUtilsLogic().installTorch(
                    askConfirmation=False, torchVersionRequirement=_TORCH_VERSION
                )
        except _INSTALL_ERRORS:
            raise HeadLandmarksError(
                _(
                    "PyTorch{version} could not be installed: the download failed, or it conflicts "
                    "with an installed package. The Python console has pip's output"
                ).format(version=_TORCH_VERSION)
            ) from None

    def need_torch(self) -> None:
        if not is_torch_supported():
            raise HeadLandmarksError(
                _(
                    "Slicer for macOS can't train: it is an x86-64 program, for which PyTorch is "
                    "no longer built. Run 'head-landmarks train' outside Slicer, on Apple silicon, "
                    "Linux or Windows, and choose its model in the detection module, under Advanced"
                )
            )
        self.offer_torch()
        if not is_installed("torch"):
            raise HeadLandmarksError(
                _(
                    "training needs PyTorch. Add the PyTorch extension in the Extensions Manager, "
                    "restart Slicer, and agree to the download"
                )
            )
