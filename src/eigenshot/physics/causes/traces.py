"""The images that errors of the measures leave in the residuals. They are no new pattern."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.framing import REACH, distances
from eigenshot.physics.causes.model import ShotModel
from eigenshot.physics.causes.usual import UsualClouds
from eigenshot.physics.clouds.canvas import Canvas
from eigenshot.physics.lowrank import flat

AS_EXPECTED = 0.8  # of a mode's image that geometry must predict, or else it may hide an unknown pattern


def traces_of(model: ShotModel, images: Array, usual: Array, run: Run) -> Array:
    """List, in units of the noise, the images that errors of the measures leave after the regression."""
    tangents = [_tangents(usual, model.canvas, model.reference, run)]
    plain = linalg.orth(flat(tangents[0] * model.scale).T)
    for image, row in zip(images[-len(model.powers) :], model.powers, strict=True):
        scores = (image * model.scale).ravel()
        if (
            row.sum() == 1 and model.quantities[row.argmax()].label == "population"
        ):  # the ports without the halo
            tangents.append(_tangents(image, model.canvas, model.reference, run))
        elif row.sum() == 1 and np.linalg.norm(scores @ plain) > AS_EXPECTED * np.linalg.norm(scores):
            tangents.append(
                np.array(
                    [image, *(np.gradient(image, axis=axis) for axis in (0, 1) if image.shape[axis] > 2)]
                )
            )
    known = flat(np.concatenate(tangents) * model.scale)
    return np.asarray(known / (np.linalg.norm(known, axis=1, keepdims=True) + 1e-30))


def _tangents(usual: Array, canvas: Canvas, reference: UsualClouds, run: Run) -> Array:
    """Make the images of a change of the background, and of each cloud's number, centre and second moments."""
    images = [np.ones_like(usual)]
    slopes = [np.gradient(usual, axis=axis) for axis in (0, 1) if usual.shape[axis] > 2 and run.clouds.whole]
    radii = distances(canvas, reference)
    for cloud, centre in enumerate(reference.geometry[:, :2] if run.atom_mask.any() else []):
        own = radii.argmin(axis=0) == cloud
        levers = [1, *((canvas.points - centre[:, None, None]) * (radii[cloud] < REACH))]
        images += [usual * own, *(slope * lever * own for slope in slopes for lever in levers)]
    return np.array(images, np.float32)
