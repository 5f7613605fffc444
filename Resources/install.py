"""Install this checkout into a virtual environment, on the Python version that it requires.

If the running interpreter has another version, conda-forge's build is downloaded into `.python/`.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import platform
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
DEFAULT_PYTHON_VERSION = (CHECKOUT / ".python-version").read_text().strip()
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    DEFAULT_PYTHON_VERSION = "3.13"  # the last for which onnxruntime has an Intel Mac wheel
BOOTSTRAP_REQUIREMENTS = ["py-rattler>=0.30.2", "uv>=0.14"]
STAMP_NAME = "head-landmarks-install.txt"
WINDOWS = os.name == "nt"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extra", action="append", default=[], help="train, forest or cluster")
    parser.add_argument("--group", action="append", default=[], help="a dependency group")
    parser.add_argument("--python", default=DEFAULT_PYTHON_VERSION, help="default: %(default)s")
    parser.add_argument(
        "--environment", type=Path, default=CHECKOUT / ".venv", help="default: .venv"
    )
    parser.add_argument("--bootstrapped", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def get_environment_python(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if WINDOWS else "bin/python")


def has_python_version(executable: Path, version: str) -> bool:
    if not executable.exists():
        return False
    output = subprocess.run([executable, "--version"], capture_output=True, text=True).stdout
    return output.startswith(f"Python {version}.")


async def provide_python(version: str) -> Path:
    """Return an interpreter of `version` ("3.14"): the running one, or conda-forge's."""
    import rattler

    if has_python_version(Path(sys.executable), version):
        return Path(sys.executable)
    prefix = CHECKOUT / ".python" / version
    records = await rattler.solve(
        ["conda-forge"], [f"python {version}.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix)
    return prefix / ("python.exe" if WINDOWS else "bin/python")


def run_uv(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "uv", "--quiet", "--system-certs", *map(str, arguments)]
    subprocess.run(command, cwd=CHECKOUT, check=True)


def install_checkout(environment: Path, version: str, extras: list[str], groups: list[str]) -> None:
    python = get_environment_python(environment)
    if not has_python_version(python, version):
        base_python = asyncio.run(provide_python(version))
        if (environment / "pyvenv.cfg").exists():
            backup = environment.rename(f"{environment}-{time.strftime('%Y%m%d-%H%M%S')}")
            print(f"{environment} does not run Python {version}: moved to {backup}", flush=True)
        run_uv("venv", "--seed", "--python", base_python, environment)
    run_uv(
        *("pip", "install", "--python", python, "--editable", ".", "-r", "pyproject.toml"),
        *(f"--extra={extra}" for extra in extras),
        *(f"--group={group}" for group in groups),
    )


def rerun_with_bootstrap_packages() -> None:
    """Run this script again, in a temporary environment that has `BOOTSTRAP_REQUIREMENTS`."""
    with tempfile.TemporaryDirectory() as directory:
        venv.create(directory, symlinks=not WINDOWS, with_pip=True)
        python = get_environment_python(Path(directory))
        subprocess.run([python, "-m", "pip", "install", "-qq", *BOOTSTRAP_REQUIREMENTS], check=True)
        subprocess.run([python, __file__, "--bootstrapped", *sys.argv[1:]], check=True)


def main() -> None:
    options = parse_arguments()
    environment = options.environment.resolve()
    if options.bootstrapped:
        install_checkout(environment, options.python, options.extra, options.group)
        return
    project = (CHECKOUT / "pyproject.toml").read_text("utf-8")
    stamp = ascii((str(CHECKOUT), options.extra, options.group, project))
    stamp_path = environment / STAMP_NAME
    if not (
        has_python_version(get_environment_python(environment), options.python)
        and stamp_path.exists()
        and stamp_path.read_text() == stamp
    ):
        print(f"Installing into {environment} (Python {options.python})", flush=True)
        rerun_with_bootstrap_packages()
        stamp_path.write_text(stamp)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:  # the failed command has printed the cause
        sys.exit(error.returncode)
