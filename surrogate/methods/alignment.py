"""The coefficients G that align the gradients of g = Gᵀφ with those of u."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import linalg

from ..arrays import Array, Indices
from ..maps.polynomial import Block, Term

Formulation = Literal["plain", "generalised"]


@dataclass(frozen=True)
class Alignment:
    """The Poincaré loss of g = Gᵀφ on some samples, as a function of G."""

    blocks: list[Block]  # ∇φ, one variable at a time
    size: int  # of φ
    jac: Array  # ∇u: (n, q, d)

    def rows(self, chosen: Any) -> Alignment:
        """The same problem on only these samples."""
        blocks = [Block(terms, slopes[chosen]) for terms, slopes in self.blocks]
        return Alignment(blocks, self.size, self.jac[chosen])

    def terms(self, chosen: Indices) -> Alignment:
        """The same problem with only these terms of φ."""
        place = np.full(self.size, -1)
        place[chosen] = np.arange(len(chosen))
        kept = [(place[terms], slopes, place[terms] >= 0) for terms, slopes in self.blocks]
        return Alignment([Block(t[k], s[:, k]) for t, s, k in kept], len(chosen), self.jac)

    def _along(self, vectors: Array) -> Array:
        """∇φ applied to (n, c, d) vectors: (n, c, terms)."""
        result = np.zeros((self.size, vectors.shape[1], len(vectors)))
        for (terms, slopes), component in zip(self.blocks, vectors.T, strict=True):
            result[terms] += slopes.T[:, None] * component
        return np.ascontiguousarray(result.T)

    def _gram(self, weights: Array) -> Array:
        """Σ weight · ∇φ∇φᵀ"""
        gram = np.zeros((self.size, self.size))
        for terms, slopes in self.blocks:
            gram[terms[:, None], terms] += slopes.T @ (weights[:, None] * slopes)
        return gram

    @cached_property
    def metric(self) -> Array:
        """Of E‖∇g‖², made definite."""
        gram = self._gram(np.full(len(self.jac), 1 / len(self.jac)))
        return gram + 1e-12 * np.diag(gram.diagonal() + gram.diagonal().mean())

    def project(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """A basis of range(∇gᵀ) (n, m, d), ∇f (n, q, m), and the part of ∇u left over."""
        gradients = np.stack(
            [slopes @ coefficients[terms] for terms, slopes in self.blocks], axis=1
        )
        basis, upper = np.linalg.qr(gradients)
        along = self.jac @ basis
        definite = upper + 1e-12 * np.eye(upper.shape[1])
        return basis.mT, np.linalg.solve(definite, along.mT).mT, self.jac - along @ basis.mT

    def loss(self, coefficients: Array) -> float:
        """Equation 9, as a share of E‖∇u‖²."""
        return float(np.sum(self.project(coefficients)[2] ** 2) / (np.sum(self.jac**2) + 1e-300))

    def eigenfeatures(self, count: int, formulation: Formulation = "generalised") -> Array:
        """One feature at a time, each fitted to the part of ∇u that the earlier ones leave.

        With H₁ = E[∇φ∇u∇uᵀ∇φᵀ] and H₂ = E[‖∇u‖²∇φ∇φᵀ], "plain" minimises Gᵀ(H₂ − H₁)G at unit
        E‖∇g‖², and "generalised" maximises GᵀH₁G / GᵀH₂G.
        """
        terms = self.size
        coefficients = np.empty((terms, 0))
        for _ in range(count):
            basis, _, rest = self.project(coefficients)
            rest = rest - rest @ basis.mT @ basis  # again, for what is left may be only rounding
            weights = np.sum(rest**2, axis=(1, 2)) + 1e-300
            weights, rest = weights / weights.sum(), rest / np.sqrt(weights.sum())
            aligned = self._along(rest).reshape(-1, terms)
            first, second, unit = aligned.T @ aligned, self._gram(weights), self.metric
            if coefficients.size:  # only what lies across the earlier features counts
                known = self._along(basis)
                second = second - _outer_sum(known, weights)
                unit = unit - _outer_sum(known, np.full(len(known), 1 / len(known)))
            # The ridge leans to the smoothest of several exact answers.
            ridge = (1e-8 if coefficients.size else 1e-13) * np.diag(self.metric.diagonal())
            size = second if formulation == "generalised" else unit
            _, vector = linalg.eigh(
                size, second - first + ridge + 1e-13 * size, subset_by_index=[terms - 1] * 2
            )
            coefficients = self.normalised(np.hstack([coefficients, vector]))
        return coefficients

    def normalised(self, coefficients: Array) -> Array:
        """The same features up to a linear map, with E[∇g∇gᵀ] = I and settled signs."""
        gram = coefficients.T @ self.metric @ coefficients
        factor = np.linalg.cholesky(gram + 1e-14 * np.diag(gram.diagonal()))
        unit = np.linalg.solve(factor, coefficients.T).T
        return np.asarray(
            unit * np.sign(unit[np.abs(unit).argmax(axis=0), np.arange(unit.shape[1])])
        )

    def descent(self, coefficients: Array) -> Array:
        """Minus half the loss's gradient: (terms, m)."""
        _, profile_slopes, rest = self.project(coefficients)
        return np.asarray(self._along(profile_slopes.mT @ rest).sum(axis=0).T)

    def refine(self, coefficients: Array, iterations: int) -> Array:
        """Levenberg–Marquardt on the loss, with ∇f eliminated (variable projection)."""
        m = coefficients.shape[1]
        loss, damping = self.loss(coefficients), 1e-4
        for _ in range(iterations):
            if loss < 1e-24:
                break
            basis, slopes, _ = self.project(coefficients)
            known, pairs = self._along(basis), slopes.mT @ slopes
            hessian = np.block(
                [
                    [
                        self._gram(pairs[:, i, j]) - _outer_sum(known, pairs[:, i, j])
                        for j in range(m)
                    ]
                    for i in range(m)
                ]
            )
            scale = np.kron(np.diag(pairs.sum(axis=0).diagonal() + 1e-300), self.metric)
            direction = self.descent(coefficients).T.ravel()
            for _ in range(8):
                step = np.linalg.solve(hessian + damping * scale, direction)
                trial = self.normalised(coefficients + step.reshape(m, -1).T)
                if (lower := self.loss(trial)) < loss:
                    break
                damping *= 10
            else:
                break
            stalled = lower > 0.999 * loss
            coefficients, loss, damping = trial, lower, max(damping / 10, 1e-12)
            if stalled:
                break
        return coefficients


def losses_of_one_feature(terms: list[Term], z: Array, jac: Array) -> Array:
    """The loss of the first of `eigenfeatures`, for a batch of small problems with these monomials.

    z is (problems, n, d), and jac (problems, n, q, d).
    """
    powers = np.array([[dict(term).get(i, 0) for i in range(z.shape[2])] for term in terms])
    spread = z.std(axis=1, keepdims=True) + 1e-300
    table = np.polynomial.polynomial.polyvander(
        (z - z.mean(axis=1, keepdims=True)) / spread, powers.max()
    )
    variables = np.arange(z.shape[2])
    lowered = np.maximum(powers[:, None] - np.eye(len(variables), dtype=int), 0)
    slopes = powers * table[..., variables, lowered].prod(axis=-1) / spread[:, :, None]

    def gram(vectors: Array) -> Array:
        flat = vectors.reshape(len(z), -1, len(terms))
        return np.asarray(flat.mT @ flat)

    squares = np.sum(jac * jac, axis=(2, 3))
    along, whole = gram(jac @ slopes.mT), gram(np.sqrt(squares)[..., None, None] * slopes.mT)
    ridge = (1e-13 * np.einsum("pii->pi", whole) + 1e-300)[..., None] * np.eye(len(terms))
    inverse = np.linalg.inv(np.linalg.cholesky(whole + ridge))
    best = inverse.mT @ np.linalg.eigh(inverse @ along @ inverse.mT)[1][..., -1:]
    normals = slopes.mT @ best[:, None]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-300
    rest = jac - (jac @ normals) * normals.mT
    return np.asarray(np.sum(rest * rest, axis=(1, 2, 3)) / (squares.sum(axis=1) + 1e-300))


def _outer_sum(vectors: Array, weights: Array) -> Array:
    """Σ weight · v vᵀ, over vectors (n, c, terms)."""
    flat = vectors.reshape(-1, vectors.shape[2])
    return np.asarray(flat.T @ (flat * weights.repeat(vectors.shape[1])[:, None]))
