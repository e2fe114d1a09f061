"""The main job: what varied between the shots."""

from dataclasses import dataclass

from eigenshot.imaging.shots import Run, Shots
from eigenshot.progress import announce
from eigenshot.result import Result
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.independent import FEWEST_SAMPLES_A_SOURCE, independent_components
from eigenshot.separation.principal import principal_components
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.separation.whitening import whitened

SHOTS_A_COMPONENT = 10  # that ICA needs to separate reliably
MOST_INDEPENDENT = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Result):
    """What varied between the shots.

    Attributes:
        pca: The principal components that stand above the noise.
        ica: Independent components of as many leading ones as the number of shots allows.
        run: The table of shots, the masks and the recipe.
    """

    pca: Decomposition
    ica: Decomposition
    pca_stability: Stability
    ica_stability: Stability
    run: Run


def analyse(shots: Shots, n_components: int | None, method: str) -> Analysis:
    announce("Finding the principal components")
    pca = principal_components(shots.blocks, n_components)
    announce("Finding the independent components")
    samples = shots.blocks.samples
    affordable = min(max(2, samples // SHOTS_A_COMPONENT), MOST_INDEPENDENT)
    ica = independent_components(
        whitened(pca, min(n_components or affordable, samples // FEWEST_SAMPLES_A_SOURCE)), method
    )
    announce("Testing their stability")
    return Analysis(
        pca=pca, ica=ica, pca_stability=stability_of(pca), ica_stability=stability_of(ica), run=shots.run
    )
