import sys
from pathlib import Path

import pytest
import SimpleITK
from hypothesis import settings

import head_landmarks
from support import DEMO, DEMO_LABELS, SHARED
from windows_files import forbid_deleting_mapped_files

SLICER_TESTS = Path(__file__).with_name("slicer_modules")
TESTS_OF_BOTH_SUITES = {"test_installation.py", "test_non_ascii_paths.py"}

settings.register_profile("quick", derandomize=True, max_examples=120, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--suite",
        choices=("core", "slicer"),
        default="core",
        help="core runs in .venv, and slicer, which needs slicer-core, in .venv-slicer",
    )


def is_in_suite(path, config):
    suite = "slicer" if path.is_relative_to(SLICER_TESTS) else "core"
    return suite == config.getoption("suite") or path.name in TESTS_OF_BOTH_SUITES


class EmptyModule(pytest.File):
    def collect(self):
        return []


def pytest_pycollect_makemodule(module_path, parent):
    """Don't import the other suite's files, even if the command line names them."""
    if not is_in_suite(module_path, parent.config):
        return EmptyModule.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the labelled corpus and sample files in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def head():
    return head_landmarks.read_scan(DEMO)


@pytest.fixture(scope="session")
def image():
    return SimpleITK.ReadImage(str(DEMO))


@pytest.fixture(scope="session")
def labels():
    return head_landmarks.read_landmarks(DEMO_LABELS)


@pytest.fixture(scope="session")
def found(head):
    return head_landmarks.detect(head, device="cpu")


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    """An empty directory that is the temporary directory of this process and of its children."""
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


@pytest.fixture
def windows_deletion(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("reads Linux's list of memory maps")
    forbid_deleting_mapped_files(monkeypatch)
