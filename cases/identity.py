"""What decides a case's samples: if any of it changes, old samples no longer belong."""

import hashlib
import json
from collections.abc import Iterator
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from gradfold.pde.settings import MeshProblem

from .schema import Case, Script


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _file_digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def identity_of(case: Case) -> dict[str, Any]:
    """Files count by their contents, so that a case and its folder can move."""
    if case.problem is None:
        return {"data": "imported"}
    parts = case.model_dump(
        mode="json", exclude_none=True, include={"seed", "problem", "inputs", "outputs"}
    )
    problem = parts["problem"]
    problem.pop("solver", None)  # another solver, the same equations
    if isinstance(case.problem, MeshProblem):
        problem["mesh"] = _file_digest(case.problem.mesh)
    if isinstance(case.problem, Script):
        script, function = case.problem.target
        problem["python"] = [function, *sorted(map(_file_digest, _local_modules(script)))]
        problem["files"] = [_file_digest(path) for path in case.problem.files]
    order = {"order of inputs": list(case.inputs), "order of outputs": list(case.outputs)}
    return parts | order | {"design": case.samples.design}


def _local_modules(script: str) -> list[str]:
    """The script, and what it imports from its own folder."""
    finder = ModuleFinder(path=[str(Path(script).parent)])
    try:
        finder.run_script(script)
    except SyntaxError as error:
        raise ValueError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
    return [path for module in finder.modules.values() if (path := vars(module)["__file__"])]


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key
