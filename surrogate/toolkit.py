"""What programs that build on this package use, such as `gradfold.cases` or a new method."""

from .answers.conditions import Conditions
from .answers.design.optimisation import Optimum
from .answers.directions import Directions, features_of
from .answers.posterior.calibration import Calibrated
from .answers.prediction import Predictions
from .answers.scatter import Progress
from .answers.sensitivity import SobolIndices
from .answers.shapley import ShapleyEffects
from .answers.tails.chance import Exceedance
from .answers.uncertainty import Uncertainty
from .arrays import Array, Indices, functions_for, rms
from .catalogue import AnyMethod
from .data.conventions import Convention, evener_in_logs
from .data.conversion import Conversion
from .data.coordinates import quadrature_points
from .data.designs import Design
from .data.gradient_check import hidden_input
from .data.labels import Labels, Role, histories
from .data.laws import LAWS, Law
from .data.laws.estimation import TableLaw
from .data.samples import as_numbers
from .fields.model import NodalFields, by_part
from .fields.modes import Modes
from .fields.statistics import field_errors
from .fitting import check_device
from .limits import MOST_INPUTS, MOST_SAMPLES, check_sizes, require_memory
from .maps.base import Map, Pullback
from .maps.compose import Linear, chain
from .methods.base import Features, Fit, Method, Needs, TwoStep
from .reduced.full_model import AffineTerms, FullModel, LinearProblem, NodalMesh
from .settings import Context, Trained
from .trust.failures import Failures
from .trust.ranges import Range
from .trust.wording import USELESS

__all__ = [
    "LAWS",
    "MOST_INPUTS",
    "MOST_SAMPLES",
    "USELESS",
    "AffineTerms",
    "AnyMethod",
    "Array",
    "Calibrated",
    "Conditions",
    "Context",
    "Convention",
    "Conversion",
    "Design",
    "Directions",
    "Exceedance",
    "Failures",
    "Features",
    "Fit",
    "FullModel",
    "Indices",
    "Labels",
    "Law",
    "Linear",
    "LinearProblem",
    "Map",
    "Method",
    "Modes",
    "Needs",
    "NodalFields",
    "NodalMesh",
    "Optimum",
    "Predictions",
    "Progress",
    "Pullback",
    "Range",
    "Role",
    "ShapleyEffects",
    "SobolIndices",
    "TableLaw",
    "Trained",
    "TwoStep",
    "Uncertainty",
    "as_numbers",
    "by_part",
    "chain",
    "check_device",
    "check_sizes",
    "evener_in_logs",
    "features_of",
    "field_errors",
    "functions_for",
    "hidden_input",
    "histories",
    "quadrature_points",
    "require_memory",
    "rms",
]
