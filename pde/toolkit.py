"""What programs that build on this package use, such as `gradfold.cases`.

Names load on first use. Only `hollow_bend` needs dolfinx.
"""

from typing import TYPE_CHECKING

from .lazy import lazy_names

if TYPE_CHECKING:
    from .adjoint.outputs.locating import hollow_bend
    from .arrays import row_keys
    from .errors import unknown
    from .fields.trajectory import most_modes_in_time
    from .locks import Locked, locked
    from .mesh.data import MeshData
    from .mesh.random_field import MOST_MODES, expansions_of
    from .mesh.readers import companion_files
    from .mesh.reading import read_mesh
    from .physics.base import MeshProblem, Physics
    from .physics.catalogue import all_physics
    from .settings import Output, Section

__all__ = [
    "MOST_MODES",
    "Locked",
    "MeshData",
    "MeshProblem",
    "Output",
    "Physics",
    "Section",
    "all_physics",
    "companion_files",
    "expansions_of",
    "hollow_bend",
    "locked",
    "most_modes_in_time",
    "read_mesh",
    "row_keys",
    "unknown",
]

__getattr__ = lazy_names(
    __name__,
    {
        ".adjoint.outputs.locating": ["hollow_bend"],
        ".arrays": ["row_keys"],
        ".errors": ["unknown"],
        ".fields.trajectory": ["most_modes_in_time"],
        ".locks": ["Locked", "locked"],
        ".mesh.data": ["MeshData"],
        ".mesh.random_field": ["MOST_MODES", "expansions_of"],
        ".mesh.readers": ["companion_files"],
        ".mesh.reading": ["read_mesh"],
        ".physics.base": ["MeshProblem", "Physics"],
        ".physics.catalogue": ["all_physics"],
        ".settings": ["Output", "Section"],
    },
)
