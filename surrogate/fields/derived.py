"""Fields that follow from the solution and the inputs, such as a stress or a random coefficient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Indices, functions_for
from ..maps.base import Map
from ..maps.formula import Program
from ..reduced.recorded import parameter_map, program_of
from ..storage import Stored

CELLS_A_CHUNK = 2048  # a program keeps each of its steps for so many


@dataclass(frozen=True)
class DerivedFields(Stored, tag="DerivedFields"):
    """The problem's own formulas, computed at each cell's nodes and averaged between the cells.

    Attributes:
        parts: the name and the number of components of each field, in the program's order.
        stencils: each leaf is vector[dofs] @ weights.T, given as the vector's number and those two.
            The number −1 is the solution, whose dofs lie at these `places` among its nodal values.
        vectors: each is base + modes @ z[columns], given as base, columns and modes.
        parameters: from the inputs, and a row of `clocks`, to z.
    """

    parts: tuple[tuple[str, int], ...]
    program: Program
    stencils: tuple[tuple[int, Indices, Array], ...]
    vectors: tuple[tuple[Array, Indices, Array], ...]
    places: Indices | None
    parameters: Map
    clocks: Array

    @classmethod
    def of(cls, recipes: Any, inputs: Any, places: Indices | None) -> DerivedFields:
        """From a full model's records."""
        trace, parameters = recipes.trace, parameter_map(inputs)
        vectors = tuple(recipes.vectors)
        return cls(
            recipes.parts,
            program_of(trace),
            trace.sources,
            vectors,
            places,
            parameters,
            inputs.clocks,
        )

    def __call__(self, x: Array, values: Array, cells: Indices, moment: int) -> Array:
        """(nodes, components), from one point and its solution at one of the times."""
        z = self.parameters(np.append(x, self.clocks[moment])[None])[0]
        vectors = [base + modes @ z[columns] for base, columns, modes in self.vectors]
        vectors.append(np.empty(0) if self.places is None else values.ravel()[self.places])
        in_cells = np.empty((len(self.program.results), *cells.shape))
        for start in range(0, len(cells), CELLS_A_CHUNK):
            own = slice(start, start + CELLS_A_CHUNK)
            leaves = [
                vectors[number][dofs[own] if len(dofs) > 1 else dofs] @ weights.T
                for number, dofs, weights in self.stencils
            ]
            with np.errstate(all="ignore"):
                found = self.program.values(leaves, functions_for(values))
            for component, number in zip(in_cells, self.program.results, strict=True):
                component[own] = found[number]
        sums = [np.bincount(cells.ravel(), each.ravel(), len(values)) for each in in_cells]
        return np.asarray((sums / np.bincount(cells.ravel(), minlength=len(values))).T)
