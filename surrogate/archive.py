"""The one way that gradfold writes files: whole or not at all, versioned, and without pickle."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

FORMAT_VERSION = 1
MOST_BYTES = 8 * 2**30
PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def check_version(version: int, path: PathLike) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}; this gradfold reads up to {FORMAT_VERSION}. "
            "Upgrade gradfold."
        )


def read_arrays(path: PathLike) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_BYTES:
            raise ValueError(f"it unpacks to {size / 2**30:.0f} GiB; the limit is 8")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(
            f"{path} is not a complete .npz file of plain arrays ({error}). "
            "Copy it again, or make it again."
        ) from error
    check_version(int(arrays.get("format_version", 0)), path)
    return arrays


class Stored:
    """A dataclass that a model file may hold. Its class and field names are part of the format."""

    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Stored.kinds[cls.__name__] = cls


def write_tree(path: PathLike, root: Stored) -> None:
    """Stores the nesting as JSON, in which each array is the name of its own entry."""
    arrays: dict[str, Any] = {}

    def encode(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = node
            return {"array": name}
        if isinstance(node, Stored):
            parts = {f.name: getattr(node, f.name) for f in fields(node)}  # type: ignore[arg-type]
            return {"kind": type(node).__name__, **parts}
        return node.item()

    write_arrays(path, {"tree": json.dumps(root, default=encode), **arrays})


def read_tree(path: PathLike) -> Any:
    arrays = read_arrays(path)

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(decode, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        kind = Stored.kinds[node.pop("kind")]
        return kind(**{name: decode(part) for name, part in node.items()})

    try:
        return decode(json.loads(str(arrays["tree"])))
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(
            f"{path} is not a gradfold model. Give a file from a run's models/ folder, "
            "or one written by Surrogate.save."
        ) from error
