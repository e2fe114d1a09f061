import ast
import subprocess
import sys
from pathlib import Path

import pytest

import eigenshot

LAYERS = ["compute", "separation", "reading", "imaging", "physics", "report", "workflow", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    below = tuple(f"eigenshot.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    for path in Path(eigenshot.__file__).with_name(layer).rglob("*.py"):
        imports = [
            node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)
        ]
        assert [node.module for node in imports if node.module.startswith(below)] == [], path


def test_public_names_load_afresh_and_leave_h5py_and_scikit_learn_alone():
    code = "import sys, eigenshot as es; es.measures.entropy; [getattr(es, n) for n in es.__all__]; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"h5py", "sklearn", "matplotlib"} & set(modules)


def test_only_the_result_imports_upward():
    folders = tuple(f"eigenshot.{name}." for name in LAYERS)
    public = {"__main__", "measures", "sklearn"}  # they stand below all folders, and nothing imports them
    importers = {
        path.stem
        for path in Path(eigenshot.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith(folders)
    }
    assert importers - public == {"result"}
