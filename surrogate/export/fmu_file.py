"""Writes a surrogate as a Functional Mock-up Unit, for system simulators."""

import hashlib
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from ..model import Surrogate
from ..storage import PathLike, replacing
from .c_file import c_source, identifier_of, rendered, variables_of

FUNCTION = "surrogate"  # in the sources, where each FMU's own name could clash with FMI's
# By sys.platform: FMI's name for it, and the ending of a library.
_PLATFORMS = {"win32": ("win", "dll"), "darwin": ("darwin", "dylib")}
FLAGS = "-std=c99 -O2 -shared -fPIC -fvisibility=hidden -DFMI2_OVERRIDE_FUNCTION_PREFIX"


def to_fmu(model: Surrogate, path: PathLike) -> None:
    """FMI 2.0, for co-simulation and model exchange, with C sources and a binary for this platform.

    It needs a C compiler that takes gcc's options: the one that CC names, or else `cc`. A point
    out of range is an error, or a warning if the parameter `extrapolate` is set.
    """
    identifier, variables = identifier_of(path), variables_of(model)
    names = [*model.input_names, *model.output_names]
    for text in (*names, *map(model.labels.unit, names)):
        if not text.isprintable() or names.count(text) > 1:
            raise ValueError(f"an FMU needs distinct names and printable text, and got {text!r}.")
    switch = "extrapolate"
    while switch in names:
        switch += "_"
    source = c_source(model, function := f"{identifier}_{FUNCTION}")
    guid = hashlib.sha256(source.encode()).hexdigest()[:32]
    facts = {"name": function, "identifier": identifier, "guid": guid, **variables}
    files = {
        "modelDescription.xml": rendered(
            "fmu.xml.jinja", **facts, method=model.method, switch=switch
        ),
        "sources/fmu.c": rendered("fmu.c.jinja", **facts),
        f"sources/{function}.c": source,
    }
    system, ending = _PLATFORMS.get(sys.platform, ("linux", "so"))
    binary = f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{identifier}.{ending}"
    with TemporaryDirectory() as scratch:
        for name in (*files, binary):
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            Path(scratch, name).write_bytes(text.encode())
        _compile(Path(scratch, "sources/fmu.c"), Path(scratch, binary))
        with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in (*files, binary):
                archive.write(Path(scratch, name), name)


def _compile(source: Path, library: Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc", posix=os.name == "posix")
    command = [*compiler, *FLAGS.split(), str(source), "-o", str(library), "-lm"]
    try:
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError:
        raise ValueError(
            f"an FMU needs a C compiler, and {compiler[0]!r} was not found. Install gcc or clang, "
            "or name it in the variable CC. A .c file needs none."
        ) from None
    if result.returncode:
        raise ValueError(f"{compiler[0]} could not compile the FMU:\n{result.stderr[-2000:]}")
