"""What gradfold does to UFL forms: fix their quadrature, find their degree, compile them."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, jit, la
from scipy import sparse
from ufl import classes
from ufl.algorithms import estimate_total_polynomial_degree, expand_derivatives
from ufl.corealg.traversal import unique_post_traversal

from ..arrays import Array
from ..locks import locked

_LINEAR_OPERATORS = (
    classes.ComponentTensor,
    classes.Conj,
    classes.Grad,
    classes.Indexed,
    classes.IndexSum,
    classes.ListTensor,
    classes.Restricted,
    classes.Sum,
    classes.Variable,
)


def with_fixed_quadrature(form: ufl.Form) -> ufl.Form:
    """Pin each integral's rule, so that the form's derivatives are those of the discrete form.

    Otherwise UFL estimates a new degree for each derivative of a non-polynomial integrand.
    """
    integrals = []
    for integral in expand_derivatives(form).integrals():
        curved = not integral.ufl_domain().is_piecewise_linear_simplex_domain()
        degree = int(np.max(estimate_total_polynomial_degree(integral))) + curved
        metadata = {"quadrature_degree": degree, **integral.metadata()}
        integrals.append(integral.reconstruct(metadata=metadata))
    return ufl.Form(integrals)


def derivative(form: ufl.Form, function: fem.Function, direction: Any = None) -> ufl.Form:
    """The Gateaux derivative; an empty form where it is zero."""
    if function not in form.coefficients():
        return ufl.Form([])
    return expand_derivatives(ufl.derivative(form, function, direction))


def degree_in(form: ufl.Form, terminals: Collection[Any]) -> float:
    """The form's degree as a polynomial in these coefficients; infinite if it is none."""
    wanted = set(terminals)
    degrees: dict[Any, float] = {}
    for integral in form.integrals():
        for node in unique_post_traversal(integral.integrand()):
            parts = [degrees[operand] for operand in node.ufl_operands]
            if not any(parts):
                degrees[node] = float(node._ufl_is_terminal_ and node in wanted)
            elif isinstance(node, _LINEAR_OPERATORS):
                degrees[node] = max(parts)
            elif isinstance(node, classes.Product):
                degrees[node] = sum(parts)
            elif isinstance(node, classes.Division) and not parts[1]:
                degrees[node] = parts[0]
            elif isinstance(node, classes.Conditional) and not parts[0]:
                degrees[node] = max(parts)
            else:
                degrees[node] = math.inf
    return max((degrees[integral.integrand()] for integral in form.integrals()), default=0.0)


@contextmanager
def form_cache(comm: Any, signature: str) -> Iterator[dict[str, Any]]:
    """JIT options for a cache that survives kills and crowds. Collective.

    FFCx marks a compile in progress with a bare .c file: others give up on it after 10 s, and
    after a kill they do so for ever. Here compilers queue on a lock that dies with its holder,
    so a bare .c file can only be debris. Unlike signatures seldom share a folder and its lock.
    """
    folder = Path(jit.get_options()["cache_dir"]) / "gradfold" / comm.bcast(signature[:2])
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock") if comm.rank == 0 else nullcontext():
        names = {path.name for path in folder.iterdir() if comm.rank == 0}
        for name in names:
            if name.endswith(".c") and f"{name}.cached" not in names:
                (folder / name).unlink()
        yield {"cache_dir": folder, "timeout": 600}


def compile_form(form: ufl.Form) -> fem.Form:
    """Collective."""
    with form_cache(form.ufl_domain().ufl_cargo().comm, form.signature()) as options:
        return fem.form(form, jit_options=options)


def as_scipy(matrix: Any, rows: int, columns: int) -> Any:
    """A copy of what this rank has assembled. Later columns await other ranks, and are empty."""
    shape = rows, max(columns, matrix.indices.max(initial=0) + 1)
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape, copy=True)[
        :, :columns
    ]


def assemble_owned(form: fem.Form, vector: Any) -> Array:
    """Assemble a linear form in a reusable dolfinx vector; copy out our entries. Collective."""
    vector.array[:] = 0.0
    fem.assemble_vector(vector.array, form)
    return owned_sum(vector)


def summed(comm: Any, share: Any) -> Any:
    """Over the ranks. On one, the call would only pickle it, which a small solve notices."""
    return share if comm.size == 1 else comm.allreduce(share)


def owned_sum(vector: Any) -> Array:
    """Add ghost entries to their owners', and copy out ours. Collective."""
    if vector.index_map.comm.size > 1:
        vector.scatter_reverse(la.InsertMode.add)
    return np.array(vector.array[: vector.index_map.size_local * vector.block_size])
