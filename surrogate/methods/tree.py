"""Features built up a tree of groups of inputs: the slides' structured approach."""

from dataclasses import replace
from itertools import batched, combinations, groupby, product
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ..arrays import Array, Tensor, functions_for
from ..data.samples import Samples
from ..maps.base import Map, batch_of, member
from ..maps.compose import Join, Linear, chain
from ..maps.polynomial import Term, basis_terms
from ..settings import Context, Trained
from ..training.losses import input_space_loss
from .base import Features, TwoStep, unit_gradients
from .polynomial import aligned

MOST_SEARCHED_INPUTS = 100
ROUGH_DEGREE, BATCH_NUMBERS = 3, 2**18


class _Node(NamedTuple):
    """A group's features z, as a map of all of x, and ∂u/∂z at the samples."""

    shape: Any
    map: Map
    z: Array
    jac: Array
    first: int  # its lowest input, by which groups are put in order


class Tree(TwoStep, Trained):
    """Each group of the tree learns `rank` features from its own share of ∇u (the slides' eq. 1).

    `tree` nests the inputs' names or positions: [[0, 1, 2], [3, 4]] learns two groups apart, then
    composes them. Without it, a binary tree is found from the gradients. In a "compositional"
    network each node is a polynomial of its children's features, of the best degree up to
    `degree`. In a "tensor" network only the leaves are polynomials, and nodes are multilinear.
    `steps` of descent on the whole network's loss follow. Source: Pasco and Nouy's slides.
    """

    method: Literal["tree"] = "tree"
    tree: tuple[Any, ...] | None = None
    network: Literal["compositional", "tensor"] = "compositional"
    rank: PositiveInt = 1
    degree: int = Field(default=5, ge=1, le=15)
    steps: NonNegativeInt = 0
    learning_rate: PositiveFloat = 0.003

    def learn(self, data: Samples, marginals: Array | None, context: Context) -> Features:
        """The feature map of one standardised dataset."""
        inputs = data.x.shape[1]
        leaves = [
            _Node(name, Linear.selecting([i], inputs), data.x[:, [i]], data.jac[..., [i]], i)
            for i, name in enumerate(data.input_names)
        ]
        root = self._search(leaves) if self.tree is None else self._follow(leaves)
        g = self._polish(root.map, data, context) if self.steps else root.map
        return Features(g, notes=(f"Tree: {root.shape}.".replace("'", ""),))

    def _follow(self, leaves: list[_Node]) -> _Node:
        unused = dict(enumerate(leaves))
        names = [leaf.shape for leaf in leaves]

        def build(branch: Any, root: bool = False) -> _Node:
            if isinstance(branch, list | tuple) and branch:
                return self._merge([build(child) for child in branch], root)
            position = names.index(branch) if branch in names else branch
            if not isinstance(position, int) or position not in unused:
                raise ValueError(
                    f"tree has {branch!r}, expected each input once, by name or by position "
                    f"from 0 to {len(leaves) - 1}."
                )
            return unused.pop(position)

        root = build(self.tree, root=True)
        if unused:
            raise ValueError(
                f"tree leaves out {', '.join(leaf.shape for leaf in unused.values())}."
            )
        return root

    def _search(self, leaves: list[_Node]) -> _Node:
        """Keep merging the two groups whose gradients their own features explain best."""
        if len(leaves) > MOST_SEARCHED_INPUTS:
            raise ValueError(
                f"got {len(leaves)} inputs; a tree is searched for up to {MOST_SEARCHED_INPUTS}. "
                "Give the tree."
            )
        nodes = dict(enumerate(leaves))
        losses: dict[tuple[int, int], float] = {}
        while len(nodes) > max(2, self.n_features):
            new = [pair for pair in combinations(nodes, 2) if pair not in losses]
            losses |= self._rough_losses(nodes, new)
            i, j = min(combinations(nodes, 2), key=losses.__getitem__)
            nodes[max(nodes) + 1] = self._merge([nodes[i], nodes[j]])
            del nodes[i], nodes[j]
        return self._merge(list(nodes.values()), root=True)

    def _rough_losses(
        self, nodes: dict[int, _Node], pairs: list[tuple[int, int]]
    ) -> dict[tuple[int, int], float]:
        """Of one feature of low degree for each pair. There are thousands, so in batches."""
        from .alignment import losses_of_one_feature

        def width(pair: tuple[int, int]) -> int:
            return sum(nodes[i].z.shape[1] for i in pair)

        found: dict[tuple[int, int], float] = {}
        for size, alike in groupby(sorted(pairs, key=width), width):
            terms = basis_terms("total-degree", size, min(self.degree, ROUGH_DEGREE))
            numbers = len(terms) * size * nodes[pairs[0][0]].jac[..., 0].size
            for batch in batched(alike, 1 + BATCH_NUMBERS // numbers, strict=False):
                z = np.array([np.hstack([nodes[i].z for i in pair]) for pair in batch])
                jac = np.array([np.dstack([nodes[i].jac for i in pair]) for pair in batch])
                found |= zip(batch, losses_of_one_feature(terms, z, jac), strict=True)
        return found

    def _merge(self, children: list[_Node], root: bool = False) -> _Node:
        children = sorted(children, key=lambda child: child.first)
        z = np.hstack([child.z for child in children])
        jac = np.concatenate([child.jac for child in children], axis=2)
        if root and self.n_features > z.shape[1]:
            raise ValueError(
                f"the root gets {z.shape[1]} features, fewer than n_features. Raise rank."
            )
        rank = self.n_features if root else min(self.rank, z.shape[1])
        best = None
        for degree in range(1, self.degree + 1):
            terms = self._terms(children, degree)
            # Any function of a feature is as good a feature; the lowest degree is the plainest.
            if best is not None and (best[0] < 1e-14 or len(terms) * rank > jac.size / 3):
                break
            basis, problem = aligned(terms, z, jac, None)
            coefficients = problem.refine(problem.eigenfeatures(rank), 5)
            loss = problem.loss(coefficients)
            if best is None or loss < 0.5 * best[0]:
                best = loss, replace(basis, coefficients=coefficients), problem
        assert best is not None
        loss, g, problem = best
        g = g.widened(1.0) if loss < 1e-14 else g  # an exact polynomial holds beyond the data too
        below = Join(tuple(child.map for child in children))
        shape = [child.shape for child in children]
        return _Node(
            shape,
            chain(below, g),
            g(z),
            problem.project(g.coefficients)[1],
            children[0].first,
        )

    def _terms(self, children: list[_Node], degree: int) -> list[Term]:
        widths = [child.z.shape[1] for child in children]
        if self.network == "compositional":
            return basis_terms("total-degree", sum(widths), degree)
        factors = []
        for child, end, width in zip(children, np.cumsum(widths), widths, strict=True):
            top = degree if isinstance(child.shape, str) else 1
            factors.append([None, *product(range(end - width, end), range(1, top + 1))])
        if np.prod([len(choices) for choices in factors], dtype=float) > 5000:
            raise ValueError("a tensor node has too many children. Nest them in pairs.")
        return [tuple(f for f in chosen if f) for chosen in product(*factors)][1:]

    def _polish(self, g: Map, data: Samples, context: Context) -> Map:
        def objective(model: Map, x: Tensor, gradients: Tensor) -> Tensor:
            return functions_for(x).log(input_space_loss(model, x, gradients) + 1e-12)

        gradients = unit_gradients(data)
        rows = data.x[None], gradients[:, None]
        polished: Map = member(self.training(batch_of([g]), objective, rows, context).run(), 0)
        return min(g, polished, key=lambda model: input_space_loss(model, data.x, gradients))
