"""Surrogates u(x) ≈ f(g(x)) from values and gradients. Needs neither dolfinx nor MPI."""

from .auto import Auto
from .fitting import fit, fit_many
from .laws import Beta, Independent, LogNormal, LogUniform, Normal, Triangular, TruncatedNormal, Uniform
from .methods.autoencoder import Autoencoder
from .methods.flows import CouplingFlow, LevelSet
from .methods.joint import Joint
from .methods.networks import Additive, Drills
from .methods.polynomial import Eigen, PolynomialFeatures
from .methods.subspace import ActiveSubspace, Spectrum
from .methods.tree import Tree
from .metrics import errors
from .model import Surrogate, load
from .profiles import KernelProfile, NetworkProfile, PolynomialProfile
from .samples import Samples
