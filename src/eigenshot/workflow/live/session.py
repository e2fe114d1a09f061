"""`Live`: add shots as they are taken, and ask for results at any time."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from threading import RLock
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.compute.blocks import InMemory
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.resources import Resources
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.screening import fingerprints, not_finite, screen, with_repeats
from eigenshot.imaging.shots import Run, Shots
from eigenshot.options import COUNT, RESOURCES, ImagingOptions, Options, checked, spelled_out, stated
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.clouds.measures import Clouds, measure
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.phase import Phase
from eigenshot.physics.interference.ports import Reference
from eigenshot.physics.measurement import measure_in
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.source import from_arrays, plan_of, with_table
from eigenshot.reading.stacks import Stacks, read_stacks
from eigenshot.reading.tables.selection import logged_as, picks
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.incremental import IncrementalPCA, continued
from eigenshot.workflow.analyze import analyze_shots
from eigenshot.workflow.apply import options_of, saved_analysis
from eigenshot.workflow.calibrate import calibrate
from eigenshot.workflow.live.window import Entry, Window
from eigenshot.workflow.load import measured_shots
from eigenshot.workflow.phase import Ports, phase
from eigenshot.workflow.saving.recipe import recorded

CONTEXT = 7  # earlier shots that a new one is screened against
LONGEST_WINDOW = 20_000


class Live:
    """The last `window` shots of a stream. Each result equals the batch result on `shots()`.

    Choose this inside a control loop or a lyse routine. Masks and probes are found anew whenever the window's shots
    are half new, and by `renew`. One thread may add shots while another calls `batch` and `adopt`.

    Args:
        window: How many shots are kept.
        basis: A saved analysis, or its folder, to measure each shot against with its masks and probes.
        auto_renew: False leaves renewing to the caller, but for the first shots.
        **options: Those of `load`, but for `memory`, `scheduler` and `device`.

    Raises:
        EigenshotError: If the window is not from 3 to 20,000 shots, or an option is wrong.

    Examples:
        >>> live = es.Live(window=10)
        >>> rows = [live.add(image) for image in es.simulate(12).images]
        >>> live.count, live.pca(2).weights.shape
        (12, (10, 2))
    """

    @spelled_out
    def __init__(
        self,
        window: int = 500,
        *,
        basis: Analysis | str | PathLike[str] | None = None,
        auto_renew: bool = True,
        **options: Unpack[ImagingOptions],
    ) -> None:
        if not (COUNT.accepts(window) and 3 <= window <= LONGEST_WINDOW):
            raise EigenshotError(f"window is {window!r}: give from 3 to {LONGEST_WINDOW} shots")
        self.basis = None if basis is None else saved_analysis(basis)
        self.given = options_of(self.basis.run, options) if self.basis else stated(options)
        for name in self.given.keys() & RESOURCES:
            raise EigenshotError(
                f"{name} is for whole runs: a live window stays in this process, so size it by window"
            )
        self.options = checked(self.given)
        self._size, self._auto_renew, self._saved, self._lock = window, auto_renew, self.basis, RLock()
        self._kept: set[str] = set()  # by name, since a shot's index is known only as it is added
        self._window: Window | None = None
        self._run: Run | None = None  # with the masks and probes in use
        self._whole: tuple[int, ...] = ()
        self._renewed = 0  # the count of shots at that time
        self._rows: dict[int, dict[str, Any]] = {}
        self._clouds: dict[int, Clouds] = {}  # of each shot by itself
        self._context: list[Exposures] = []
        self._images: Array | None = None
        self._sums: IncrementalPCA | None = None
        self._last_pca: Decomposition | None = None

    def __len__(self) -> int:
        return min(self.count, self._size)

    @property
    def count(self) -> int:
        """All shots that were added, in the window or past it."""
        return self._window.count if self._window else 0

    @one_blas_thread()
    def add(
        self,
        shot: ArrayLike | Mapping[str, ArrayLike] | str | PathLike[str],
        parameters: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Add a finished image, raw frames by role, or the file of one shot.

        Returns the shot's row of the table. Once there is a basis, saved or from `analyze`, the row also has the
        weights of its modes and a `flag`. A failed shot is set aside, as in `load`.
        """
        if isinstance(shot, str | PathLike):
            read = read_stacks(plan_of(shot, self.options))
            return self.add(
                read.frames, read.first_parameters() | dict(parameters or {}), name=name or read.names[0]
            )
        if isinstance(shot, np.ndarray):
            shot = np.atleast_2d(shot)
        raw = from_arrays(shot, {**self.options, "table": None})
        if len(raw) != 1:
            raise EigenshotError(f"add takes one shot, not {len(raw)}: call it for each")
        stacks = raw.read()
        frames = {role: stack[0] for role, stack in stacks.frames.items()}
        with self._lock:
            if self._window is None:
                finished = len(frames) == 1
                example = {
                    role: frame.astype(np.float32) if finished else frame for role, frame in frames.items()
                }
                self._window, self._whole = Window(self._size, example), raw.whole
            window, slot = self._window, self.count % self._size
            named, name = bool(name), name or f"shot {self.count}"
            problem = window.problem_with(frames) or (
                "NaN or infinity in its pixels" if not_finite(Exposures(stacks.frames))[0] else ""
            )
            problem = "excluded" if self._listed(self.options["exclude"], name) else problem
            if self._listed(self.options["keep"], name):
                self._kept.add(name)
            if self._sums:
                self._sums.release(slot)
            window.put(frames, Entry(name, named, problem, dict(parameters or {})))
            self._rows[slot] = {
                "file": name,
                **(parameters or {}),
                "set_aside": problem or self._screened(stacks, name),
            }
            usable = not self._rows[slot]["set_aside"]
            half_new = self.count - self._renewed > min(self._renewed, self._size) // 2
            if usable and (
                self._run is None
                or (half_new and not self._saved and (self._auto_renew or self._renewed < 8))
            ):
                self.renew()
            elif usable:
                self._reduce(Exposures(stacks.frames), name, parameters or {}, slot)
            elif self._images is not None:
                self._images[slot] = np.nan
            return self._rows[slot] | self._measured(slot)

    def _listed(self, shots: Any, name: str) -> bool:
        """Whether the shot that is about to be added is among these."""
        return any(picks(each, self.count, name) for each in (() if shots is None else shots))

    def _screened(self, stacks: Stacks, name: str) -> str:
        if "probe" not in stacks.frames or name in self._kept:
            return ""
        recent = [*self._context, Exposures(stacks.frames).coarse()]
        self._context = recent[-CONTEXT:]  # failed shots too, so that a lasting change becomes the new normal
        together, usual = Exposures.joined(recent), dict[str, Any]()
        reasons = screen(together, np.ones(len(recent), bool), usual)
        return str(with_repeats(reasons, fingerprints(together), usual)[-1])

    def _reduce(self, exposures: Exposures, name: str, parameters: Mapping[str, Any], slot: int) -> None:
        assert self._run and self._run.reduction and self._images is not None and self._sums
        reduction = self._run.reduction
        factors, place = reduction.optics.factors(pd.DataFrame([parameters])), self._images[slot : slot + 1]
        images, backgrounds = reduction.reduce(exposures, factors, place if reduction.binning == 1 else None)
        if reduction.binning > 1:
            place[:] = binned(images, reduction.binning)
        clouds, image = self._run.clouds, blocks_of(place)
        columns, _, self._clouds[slot], _ = measure(
            image, backgrounds, reduction, self.options, clouds.regions, clouds
        )
        logged = {
            logged_as(column, ["file", "set_aside", *columns]): value for column, value in parameters.items()
        }
        self._rows[slot] = {"file": name, **logged, "set_aside": ""} | {
            c: float(v[0]) for c, v in columns.items()
        }
        self._sums.include(slot)

    def _measured(self, slot: int) -> dict[str, Any]:
        if self.basis is None or self._run is None or self._images is None or self._rows[slot]["set_aside"]:
            return {}
        run = replace(self._run, table=pd.DataFrame({"set_aside": [""]}), units={}, clouds=self._clouds[slot])
        found = measure_in(self.basis, Shots(blocks_of(self._images[slot : slot + 1]), run))
        return dict(zip(found.names, found.weights[0].tolist(), strict=True)) | {"flag": found.flags[0]}

    @one_blas_thread()
    def batch(self, *, tabled: bool = True) -> Shots:
        """The window's shots as `load` would give them, with masks and probes from them all.

        With `tabled`, the options `table` and `where` are applied.
        """
        if self._window is None:
            raise EigenshotError("there is no shot yet: add some first")
        raw = RawShots.of_stacks(
            self._window.stacks(self._lock), self._whole, Resources(), named=self._window.named
        )
        raw, notes = with_table(raw, self.options) if tabled else (raw, [])
        options: Options = {
            **self.options,
            "exclude": None,
            "keep": [n for n in raw.names if n in self._kept],
        }
        shots = measured_shots(raw, options, self._saved.run if self._saved else None)
        return shots.with_run(remarks=(*notes, *shots.run.remarks), recipe=recorded(self.given))

    def adopt(self, analysis: Analysis | None, run: Run) -> None:
        """Treat further shots with this run's masks and probes, and measure them in this analysis."""
        with self._lock:
            # Modes go with the clouds that they were found on.
            alike = (
                not self._saved and analysis and analysis.run.clouds.regions.max() == run.clouds.regions.max()
            )
            self._run, self._renewed, self.basis = (
                run,
                self.count,
                self._saved or (analysis if alike else None),
            )

    def renew(self) -> None:
        """Find masks and probes from the whole window, and reduce all its shots again."""
        with self._lock:
            shots = self.batch(tabled=False)
            assert self._window
            if self._images is None:
                # Rows that lie a power of two apart would all compete for the same lines of the cache.
                padded = np.empty((self._size, shots.mask.size + 80), np.float32)
                self._images = padded[:, : shots.mask.size].reshape(self._size, *shots.mask.shape)
            self._sums, slots = IncrementalPCA(self._images), self._window.slots
            self._images[slots] = shots.images
            self._rows = dict(zip(slots.tolist(), shots.run.rows(), strict=True))
            self._clouds = {slot: shots.run.clouds.of_shot(row) for row, slot in enumerate(slots.tolist())}
            for slot in slots[shots.run.used]:
                self._sums.include(slot)
            self.adopt(self.basis, shots.run)

    def last_image(self) -> Array | None:
        """A copy of the newest shot's image, or None until a shot was usable."""
        with self._lock:
            return None if self._images is None else self._images[(self.count - 1) % self._size].copy()

    def shots(self) -> Shots:
        """The window's shots, from the oldest on. Later shots overwrite these images."""
        if self._window is None or self._run is None or self._images is None:
            raise EigenshotError("there is no usable shot yet: add some first")
        slots = self._window.slots
        table = pd.DataFrame([self._rows[slot] for slot in slots])
        own = {"file", "set_aside", *self._run.table.columns} - set(self._run.parameters)
        run = replace(
            self._run,
            table=table,
            clouds=self._run.clouds.joined(
                [None if self._rows[slot]["set_aside"] else self._clouds[slot] for slot in slots]
            ),
            kept=tuple(np.flatnonzero(table["file"].isin(self._kept)).tolist()),
            parameters=tuple(name for name in table.columns if name not in own),
        )
        matrix = self._images.reshape(self._size, -1)
        return Shots(InMemory(matrix, slots, sample_shape=self._images.shape[1:], used=run.used), run)

    @one_blas_thread()
    def pca(self, n_components: int | None = None) -> Decomposition:
        """As `eigenshot.pca`, from the running sums. Components keep the sign and order that they had last time."""
        with self._lock:
            if self._window is None or self._sums is None:
                raise EigenshotError("there is no usable shot yet: add some first")
            found = self._sums.pca(len(self), n_components)
            self._last_pca = continued(
                replace(found, weights=found.weights[self._window.slots]), self._last_pca
            )[0]
            return self._last_pca

    @one_blas_thread()
    def analyze(self, n_components: int | None = None, *, method: str = "auto") -> Analysis:
        """As `eigenshot.analyze`. Modes keep their sign and order, and further shots are measured in them."""
        with self._lock:
            analysis = analyze_shots(self.shots(), n_components, method, None if self._saved else self.basis)
            self.basis = self._saved or analysis
            return analysis

    def phase(
        self,
        *,
        scan: str | ArrayLike | None = None,
        period: float | None = None,
        visibility: float | None = None,
        reference: Reference | None = None,
        ports: Ports | None = None,
        fit: str | None = None,
    ) -> Phase:
        """Read the phase of the window's shots, as `eigenshot.phase` does."""
        return phase(
            self.shots(),
            scan=scan,
            period=period,
            visibility=visibility,
            reference=reference,
            ports=ports,
            fit=fit,
        )

    def calibrate(
        self, scan: str | ArrayLike, *, reference: Reference | None = None, ports: Ports | None = None
    ) -> Calibration:
        """Find the best pulse time in the window's shots, as `eigenshot.calibrate` does."""
        return calibrate(self.shots(), scan, reference=reference, ports=ports)
