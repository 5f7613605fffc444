"""Stands in for the PyTorch extension. Put this directory on `sys.path` to install it."""

from __future__ import annotations

import slicer


class PyTorchUtilsLogic:
    def installTorch(
        self,
        askConfirmation: bool = False,
        forceComputationBackend: str | None = None,
        torchVersionRequirement: str | None = None,
    ) -> None:
        """Run light-the-torch, a wrapper of pip, in a child that inherits the environment."""
        if not askConfirmation or slicer.util.confirmOkCancelDisplay("Install PyTorch?"):
            requirements = [f"torch{torchVersionRequirement or ''}", "torchvision"]
            slicer.util.executePythonModule("light_the_torch", ["install", *requirements])
