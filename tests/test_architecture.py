import ast
import doctest
import importlib
import pkgutil
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import ROOT, write

PACKAGES = ["gradfold.pde", "gradfold.surrogate", "gradfold.cases"]


SOURCES = {
    ".".join(["gradfold", *path.relative_to(ROOT).with_suffix("").parts]): path
    for package in ("pde", "surrogate", "cases")
    for path in (ROOT / package).rglob("*.py")
}
PUBLISHED = {
    "gradfold.pde",
    "gradfold.pde.toolkit",
    "gradfold.surrogate",
    "gradfold.surrogate.export",
    "gradfold.surrogate.storage",
    "gradfold.surrogate.toolkit",
}
# Data flow one way, so each folder of `cases` may use only those before it.
LAYERS = ["spec", "tables", "store", "generation", "training", "report", "checks", "paper", "cli"]


def nodes_of(module, kind):
    return [n for n in ast.walk(ast.parse(SOURCES[module].read_text())) if isinstance(n, kind)]


def imports_of(module):
    """The source files that a module imports, inside functions and for type checks too."""
    found = set()
    for node in nodes_of(module, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        for name in (alias.name for alias in node.names):
            places = [f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__"]
            found.update([place for place in places if place in SOURCES][:1])
    return found


def test_there_is_no_import_circle():
    graph = {module: imports_of(module) - {module} for module in SOURCES}
    assert len([*TopologicalSorter(graph).static_order()]) == len(SOURCES)


def test_cases_uses_only_what_the_other_packages_publish():
    used = {name for m in SOURCES if m.startswith("gradfold.cases") for name in imports_of(m)}
    foreign = {name.removesuffix(".__init__") for name in used if ".cases." not in name}
    assert foreign == PUBLISHED


def test_data_flow_one_way_through_cases():
    for rank, layer in enumerate(LAYERS):
        modules = [name for name in SOURCES if name.startswith(f"gradfold.cases.{layer}.")]
        used = {name.split(".")[2] for m in modules for name in imports_of(m) if ".cases." in name}
        assert modules and not used & {*LAYERS[rank + 1 :]}, layer
        assert layer != "training" or "generation" not in used


def test_no_folder_is_crowded_and_no_class_has_a_namesake():
    files = Counter(path.parent for path in SOURCES.values() if path.stem != "__init__")
    assert max(files.values()) <= 12, files.most_common(1)
    classes = Counter(node.name for m in SOURCES for node in nodes_of(m, ast.ClassDef))
    assert max(classes.values()) == 1, classes.most_common(3)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_has_a_docstring(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        docstring = getattr(module, name).__doc__
        assert docstring and not docstring.startswith(f"{name}("), name  # a dataclass's own


def modules_of(package):
    path = importlib.import_module(package).__path__
    return [package, *(found.name for found in pkgutil.walk_packages(path, f"{package}."))]


def loaded_after(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize(
    ("package", "banned"),
    [
        ("gradfold.pde", {"torch", "gradfold.surrogate", "gradfold.cases"}),
        ("gradfold.surrogate", {"dolfinx", "mpi4py", "petsc4py", "gradfold.pde", "gradfold.cases"}),
    ],
)
def test_packages_keep_to_themselves(package, banned):
    assert not banned & loaded_after("import " + ", ".join(modules_of(package)))


def test_a_generating_rank_never_loads_torch():
    write(
        "case.toml",
        """
        problem = { kind = "thermal-block", blocks = [2, 1], cells_per_block = 2 }
        inputs.k = { law = "uniform", low = 1, high = 2, size = 2 }
        samples = { train = 5, test = 0 }
        surrogates.flow.method = "coupling-flow"
        """,
    )
    command = [sys.executable, "-X", "importtime", "-m", "gradfold.cases", "generate", "case.toml"]
    imports = subprocess.run(
        ["mpiexec", "-n", "2", *command], capture_output=True, text=True, check=True
    ).stderr
    assert " dolfinx\n" in imports and " torch\n" not in imports


def test_every_stored_kind_is_known_once_the_package_is_imported():
    classes = (node for module in SOURCES for node in nodes_of(module, ast.ClassDef))
    tags = {key.value.value for node in classes for key in node.keywords if key.arg == "tag"}
    loaded_after(
        "import gradfold.surrogate; from gradfold.surrogate.storage import Stored\n"
        f"assert not (unknown := {tags} - Stored.kinds.keys()), unknown"
    )


def test_help_loads_no_numerics():
    assert not {"numpy", "pydantic"} & loaded_after("import gradfold.cases.cli.main")


def test_fitting_leaves_global_state_alone():
    loaded_after(
        "import numpy as np, torch\n"
        "state = lambda: (torch.get_default_dtype(), torch.get_num_threads(),"
        " torch.get_rng_state().tolist(), np.random.get_state()[1].tolist())\n"
        "before = state()\n"
        "from gradfold.surrogate import *\n"
        "x = Uniform(0, 1, 2).sample(9)\n"
        "fit(Samples(x, x.sum(1), np.ones_like(x)), CouplingFlow(steps=3))\n"
        "assert state() == before"
    )


@pytest.mark.parametrize("package", PACKAGES[:2])
def test_docstring_examples(package):
    results = [doctest.testmod(importlib.import_module(name)) for name in modules_of(package)]
    assert sum(r.attempted for r in results) and not sum(r.failed for r in results)
