"""The shape that docs/architecture.md describes, and the names that the manual shows."""

import ast
import json
import re
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
#: From the top. A module imports from its own row and from those below.
LAYERS = [
    ["cli"],
    ["listening"],
    ["study"],
    ["app"],
    ["cloners"],
    ["parts"],
    ["training"],
    ["media", "speakers"],
    ["method"],
    ["compute", "errors", "seeding", "shipped", "spreadsheets", "storage", "torch_files"],
]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("vsmask_core", exclude_type_checking_imports=True, cache_dir=None)
    return {
        module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"vsmask_core"}
    }


def depth(module):
    return next(
        n for n, row in enumerate(LAYERS) for part in row if f"{module}.".startswith(f"vsmask_core.{part}.")
    )


def test_imports_point_down(imports):
    assert [(one, other) for one in imports for other in imports[one] if depth(other) < depth(one)] == []


def test_imports_form_no_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) == set(imports)


@pytest.mark.parametrize("folder", ["vsmask_core", "vsmask_core/study"])
def test_few_files_lie_loose(folder):
    assert len([path for path in (ROOT / folder).iterdir() if path.is_file()]) <= 10


@pytest.mark.parametrize("door", ["method", "training", "study"])
def test_every_name_of_a_front_door_is_there(door):
    package = import_module(f"vsmask_core.{door}")
    assert package.__all__ and all(getattr(package, name) is not None for name in package.__all__)


def test_the_notebooks_import_from_few_modules():
    cells = [
        cell for path in ROOT.glob("notebooks/*.ipynb") for cell in json.loads(path.read_bytes())["cells"]
    ]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    modules = {node.module for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ImportFrom)}
    assert 3 <= len([module for module in modules if module.startswith("vsmask_core")]) <= 15


def test_the_manuals_imports_work():
    text = "\n".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    lines = re.findall(r"^from vsmask_core\S* import .*", text, re.MULTILINE)
    assert lines
    exec("\n".join(lines), {})


@pytest.mark.parametrize(
    "name",
    [
        "bench.Bench",
        "corpus.load_corpus",
        "defences.Defence",
        "attacks.base.Attack",
        "attacks.registry.load_attack",
        "attacks.registry.TRANSFORMS",
        "attacks.gathering.best_of_trials",
        "attacks.trained.Purifier",
        "attacks.trained.AdversarialTraining",
        "air.defences.Playback",
        "outside.exporting.export",
        "outside.scoring.score",
    ],
)
def test_the_names_in_the_first_manual_stay(name):
    module, _, attribute = name.rpartition(".")
    assert hasattr(import_module(f"vsmask_core.study.{module}"), attribute)
