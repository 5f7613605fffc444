import ast
import json
import re

import pytest

from head_landmarks import load_model
from support import CHECKOUT, DEMO, MODULES, list_cmake_scripts


@pytest.mark.parametrize("module", MODULES)
def test_cmake_lists_the_tree(module):
    folder = CHECKOUT / module
    files = [
        p
        for p in folder.rglob("*.*")
        if "__pycache__" not in p.parts and p.name != "CMakeLists.txt"
    ]
    assert sorted(list_cmake_scripts(module)) == sorted(
        p.relative_to(folder).as_posix() for p in files
    )
    assert f"add_subdirectory({module})" in (CHECKOUT / "CMakeLists.txt").read_text()


def test_cmake_metadata_passes_the_extensions_index_check():
    """The Index reads the file with regular expressions, and expands no variable."""
    text = (CHECKOUT / "CMakeLists.txt").read_text()
    values = dict(re.findall(r'^set\(EXTENSION_(\w+) "([^"]+)"\)$', text, re.MULTILINE))
    catalog = json.loads((CHECKOUT / "Resources/HeadLandmarks.json").read_text())
    repository = catalog["scm_url"].removesuffix(".git")
    assert re.search(r"project\((\w+)\)", text)[1] == "HeadLandmarks"
    assert "Slicer" in repository.rpartition("/")[2]
    assert values["HOMEPAGE"] == repository

    raw_url = repository.replace("github.com", "raw.githubusercontent.com")
    prefix = f"{raw_url}/{catalog['scm_revision']}/"
    for url in (values["ICONURL"], *values["SCREENSHOTURLS"].split()):
        assert url.startswith(prefix) and (CHECKOUT / url.removeprefix(prefix)).is_file()
    for expected in ("9,235,781", "9,390,502", "non-commercial", "not diagnosis"):
        assert expected in values["DESCRIPTION"]
    assert ";" not in values["DESCRIPTION"]  # CMake's list separator


def test_imports_point_one_way():
    def imported(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]

    outside_the_core = {
        "slicer",
        "qt",
        "vtk",
        "HeadLandmarksLib",
        "head_landmarks_training",
        "head_landmarks_cli",
    }
    for path in (CHECKOUT / "HeadLandmarks/head_landmarks").rglob("*.py"):
        assert not outside_the_core & set(imported(path)), path


def test_what_ships_is_small():
    assert sum(path.stat().st_size for path in load_model().folder.iterdir()) < 10e6
    assert DEMO.stat().st_size < 2e6
