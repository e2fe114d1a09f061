"""Measures of non-Gaussianity, independence and separation. Samples lie along axis 0, and units are nats."""

from eigenshot.separation.measures import (
    amari_index,
    entropy,
    kurtosis,
    mutual_information,
    negentropy,
    nonlinear_correlation,
)

__all__ = ["amari_index", "entropy", "kurtosis", "mutual_information", "negentropy", "nonlinear_correlation"]
