"""Fitted estimators on a stream."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from river.base import AnomalyDetector
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from stream_ad.errors import InputError, SettingsError


def field_names(estimator: Any, fields: Sequence[Hashable] | None) -> list[Hashable]:
    """The event field for each of a fitted estimator's columns: as given, as fitted, or 0, 1, 2 and so on."""
    check_is_fitted(estimator)
    width = estimator.n_features_in_
    names = list(getattr(estimator, "feature_names_in_", range(width)) if fields is None else fields)
    if isinstance(fields, str) or not len(names) == len(set(names)) == width:
        raise SettingsError(f"fields must list {width} different names, one for each column, not {fields!r}")
    return names


class Frozen(AnomalyDetector):
    """A river detector that gives a fitted estimator's `anomaly_score`, and learns nothing.

    A value that is absent, None, NaN or infinite is replaced by its column's `typical` one, and an event
    with no value at all scores 0.
    """

    def __init__(self, estimator: Any, fields: list[Hashable], typical: np.ndarray) -> None:
        self.estimator, self.fields, self.typical = copy.deepcopy(estimator), fields, typical
        # Fields are matched here, so the estimator must not warn that it gets bare arrays.
        first_step = self.estimator[0] if isinstance(estimator, Pipeline) else self.estimator
        vars(first_step).pop("feature_names_in_", None)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Does nothing."""

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """How strange `x` is: higher is stranger."""
        if x and x.keys().isdisjoint(self.fields):
            raise InputError(
                f"the event has none of the fields {self.fields}: name them in to_stream(fields)"
            )
        return float(self.update_many([[x.get(name) for name in self.fields]])[0])

    def update_many(self, values: Any) -> np.ndarray:
        """The score of each row. A frame's columns are matched by name, and an array's by position."""
        try:
            rows = np.asarray(values[self.fields] if hasattr(values, "columns") else values, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"values must be numbers: {error}") from None
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.shape[1:] != self.typical.shape:
            raise InputError(f"values must have shape (n, {len(self.fields)}), not {rows.shape}")
        known = np.isfinite(rows)
        scores = self.estimator.anomaly_score(np.where(known, rows, self.typical)) if len(rows) else 0.0
        return np.where(known.any(axis=1), scores, 0.0)
