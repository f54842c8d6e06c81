"""A surrogate as a scikit-learn regressor and transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array
from ..fitting import fit
from ..laws import Law
from ..methods.base import Method
from ..samples import Samples


class GradfoldRegressor(
    ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin, BaseEstimator
):
    """`predict` gives f(g(X)) and `transform` gives g(X). `surrogate_` is the fitted model.

    Gradients go to `fit` as `jac`, which cross-validation splits with the rows.
    """

    def __init__(
        self, method: Method | None = None, inputs: Law | None = None, random_state: Any = 0
    ) -> None:
        self.method = method
        self.inputs = inputs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, jac: Any = None) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._one_output = y.ndim == 1
        samples = Samples(X, y, jac, getattr(self, "feature_names_in_", None))
        seed = int(check_random_state(self.random_state).randint(2**31))
        self.surrogate_ = fit(samples, self.method, inputs=self.inputs, seed=seed)
        self._n_features_out = self.surrogate_.features(X[:1]).shape[1]
        return self

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False))

    def predict(self, X: Any) -> Array:
        rows = self._checked(X)
        y = self.surrogate_.predict(rows)
        return y[:, 0] if self._one_output else y

    def transform(self, X: Any) -> Array:
        rows = self._checked(X)
        return self.surrogate_.features(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
