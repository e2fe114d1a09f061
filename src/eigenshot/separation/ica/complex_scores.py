"""Score functions of complex sources, fitted as linear combinations of a few shapes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import Tensor, dtype_of, namespace, to_device_of


def _shapes(y: Tensor, axis: Tensor) -> Tensor:
    """Shapes for Gaussian, ring-like, fourfold, peaked and line-like densities, `(k, shapes, samples)`."""
    xp = namespace(y)
    power = xp.real(y) ** 2 + xp.imag(y) ** 2
    tame = y / xp.sqrt(1 + power / 9)  # so that outliers don't rule the cubes
    along = y * xp.conj(axis)
    shapes = [
        y,
        xp.conj(y),
        tame * abs(tame) ** 2,
        xp.conj(tame) ** 3,
        y / xp.sqrt(0.01 + power),
        y / (0.03 + power),
        axis * xp.tanh(3 * xp.real(along)),
        1j * axis * xp.tanh(6 * xp.imag(along)),
    ]
    return xp.stack(shapes, axis=1)


@dataclass(frozen=True)
class ComplexScores:
    """ψ = −∂ ln p/∂y*.

    Attributes:
        axis: The direction in the plane along which each source stds most.
        slope: E ∂ψ/∂y, and `twist` is E ∂ψ/∂y*.
        pseudo: E y², which is 0 for a circular source.
    """

    coefficients: Array
    axis: Array
    slope: Array
    twist: Array
    pseudo: Array

    def __call__(self, sources: Tensor) -> Tensor:
        coefficients, axis = (
            to_device_of(each.astype(dtype_of(sources)), sources) for each in (self.coefficients, self.axis)
        )
        return (coefficients[:, None, :] @ _shapes(sources, axis))[:, 0, :]

    @classmethod
    def fitted(cls, sources: Array) -> ComplexScores:
        """Fit the scores by score matching: E ψ h* = E ∂h*/∂y* for each shape h."""
        y, nudge = sources.astype(complex), 1e-5
        pseudo = np.mean(y * y, axis=1)
        axis = np.exp(0.5j * np.angle(pseudo))[:, None]
        shapes = _shapes(y, axis)
        real, imaginary = (
            (_shapes(y + step, axis) - shapes).mean(axis=2) / nudge for step in (nudge, 1j * nudge)
        )
        slopes, twists = (real - 1j * imaginary) / 2, (real + 1j * imaginary) / 2
        products = shapes.conj() @ shapes.transpose(0, 2, 1) / y.shape[1] + 1e-4 * np.eye(shapes.shape[1])
        coefficients = np.linalg.solve(products, slopes.conj()[..., None])[..., 0]
        return cls(
            coefficients,
            axis,
            np.sum(coefficients * slopes, axis=1).real,
            np.sum(coefficients * twists, axis=1),
            pseudo,
        )
