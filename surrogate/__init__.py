"""Surrogates u(x) ≈ f(g(x)) from values and gradients. Needs neither dolfinx nor MPI.

torch loads only when something trains. `gradfold.surrogate.export` serves other tools.
"""

from .answers.design.optimisation import optimise
from .answers.directions import leading_directions
from .answers.posterior.calibration import calibrate
from .answers.sampling import suggest
from .answers.sensitivity import derivative_measures, sobol_indices
from .answers.shapley import shapley_effects
from .answers.tails.refinement import near_limits
from .answers.uncertainty import propagate
from .auto import Auto
from .data.gradient_check import GradientMismatch, check_gradients
from .data.labels import Limit
from .data.laws import (
    Beta,
    Correlated,
    Independent,
    LogNormal,
    LogUniform,
    Normal,
    Triangular,
    TruncatedNormal,
    Uniform,
)
from .data.samples import Samples
from .fields.choice import with_field
from .fields.model import FieldModel
from .fitting import fit, fit_many
from .maps.galerkin import ErrorBound
from .methods.autoencoder import Autoencoder
from .methods.flows import CouplingFlow, LevelSet
from .methods.joint import Joint
from .methods.networks import Additive, Drills
from .methods.polynomial import Eigen, PolynomialFeatures
from .methods.reduced import ReducedBasis
from .methods.subspace import ActiveSubspace, Spectrum
from .methods.tree import Tree
from .metrics import error_of_spread, errors
from .model import Surrogate, load
from .profiles import KernelProfile, NetworkProfile, PolynomialProfile
from .resolvent.method import Resolvent
from .trust.failures import NoSolutionWarning
from .trust.ranges import OutOfRange

__all__ = [
    "ActiveSubspace",
    "Additive",
    "Auto",
    "Autoencoder",
    "Beta",
    "Correlated",
    "CouplingFlow",
    "Drills",
    "Eigen",
    "ErrorBound",
    "FieldModel",
    "GradientMismatch",
    "Independent",
    "Joint",
    "KernelProfile",
    "LevelSet",
    "Limit",
    "LogNormal",
    "LogUniform",
    "NetworkProfile",
    "NoSolutionWarning",
    "Normal",
    "OutOfRange",
    "PolynomialFeatures",
    "PolynomialProfile",
    "ReducedBasis",
    "Resolvent",
    "Samples",
    "Spectrum",
    "Surrogate",
    "Tree",
    "Triangular",
    "TruncatedNormal",
    "Uniform",
    "calibrate",
    "check_gradients",
    "derivative_measures",
    "error_of_spread",
    "errors",
    "fit",
    "fit_many",
    "leading_directions",
    "load",
    "near_limits",
    "optimise",
    "propagate",
    "shapley_effects",
    "sobol_indices",
    "suggest",
    "with_field",
]
