"""`Live`: add shots as they are taken, and ask for results at any time."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.screening import fingerprints, not_finite, screen, with_repeats
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.analysis import Analysis, analyse
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.phase import Phase
from eigenshot.physics.measurement import measure_in
from eigenshot.reading.feed import Feed
from eigenshot.reading.stacks import Stacks, read_stacks
from eigenshot.separation.blocks import Held
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.intake import blocks_of
from eigenshot.separation.running import RunningPCA, continued
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow import interferometer
from eigenshot.workflow.apply import options_of, saved_analysis
from eigenshot.workflow.developing import developed
from eigenshot.workflow.options import COUNT, RESOURCES, Options, stated
from eigenshot.workflow.recipe import recorded
from eigenshot.workflow.selection import picks
from eigenshot.workflow.sources import from_arrays, plan_of, with_table
from eigenshot.workflow.tabulating import Ruler, logged_as
from eigenshot.workflow.window import Entry, Window

CONTEXT = 7  # earlier shots that a new one is screened against
LONGEST_WINDOW = 20_000


class Live:
    """The last `window` shots of a stream. Each result equals the batch result on `shots()`.

    Masks and probes are found anew whenever the window's shots are half new, and by `renew`.
    One thread may add shots while another calls `batch` and `adopt`.

    Args:
        basis: A saved analysis, or its folder, to measure each shot against with its masks and probes.
        auto_renew: False leaves renewing to the caller, but for the first shots.
        **options: Those of `load`.
    """

    def __init__(
        self,
        window: int = 500,
        *,
        basis: Analysis | str | PathLike[str] | None = None,
        auto_renew: bool = True,
        **options: Any,
    ) -> None:
        if not (COUNT.accepts(window) and 3 <= window <= LONGEST_WINDOW):
            raise EigenshotError(f"window is {window!r}: give from 3 to {LONGEST_WINDOW} shots")
        self.basis = None if basis is None else saved_analysis(basis)
        self.given = options_of(self.basis, options) if self.basis else stated(options)
        for name in self.given.keys() & RESOURCES:
            raise EigenshotError(
                f"{name} is for whole runs: a live window stays in this process, so size it by window"
            )
        self.options = Options.of(self.given)
        self._size, self._auto_renew, self._saved, self._lock = window, auto_renew, self.basis, RLock()
        self._kept: set[str] = set()  # by name, since a shot's index is known only as it is added
        self._window: Window | None = None
        self._run: Run | None = None  # with the masks and probes in use
        self._whole: tuple[int, ...] = ()
        self._renewed = 0  # the count of shots at that time
        self._rows: dict[int, dict[str, Any]] = {}
        self._context: list[Exposures] = []
        self._images: Array | None = None
        self._sums: RunningPCA | None = None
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
        feed = from_arrays(shot, self.options)
        if len(feed) != 1:
            raise EigenshotError(f"add takes one shot, not {len(feed)}: call it for each")
        stacks = feed.read()
        frames = {role: stack[0] for role, stack in stacks.frames.items()}
        with self._lock:
            if self._window is None:
                finished = len(frames) == 1
                example = {
                    role: frame.astype(np.float32) if finished else frame for role, frame in frames.items()
                }
                self._window, self._whole = Window(self._size, example), feed.whole
            window, slot = self._window, self.count % self._size
            name = name or f"shot {self.count}"
            problem = window.problem_with(frames) or (
                "NaN or infinity in its pixels" if not_finite(Exposures(stacks.frames))[0] else ""
            )
            problem = "excluded" if self._listed(self.options.exclude, name) else problem
            if self._listed(self.options.keep, name):
                self._kept.add(name)
            if self._sums:
                self._sums.release(slot)
            window.put(frames, Entry(name, problem, dict(parameters or {})))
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
                self._develop(Exposures(stacks.frames), name, parameters or {}, slot)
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

    def _develop(self, exposures: Exposures, name: str, parameters: Mapping[str, Any], slot: int) -> None:
        assert self._run and self._run.darkroom and self._images is not None and self._sums
        darkroom, ruler = self._run.darkroom, Ruler(self.options, exposures.shape[1:], self._whole)
        images, opaque = darkroom.develop(exposures)
        measured = {
            column: float(values[0]) for column, values in ruler.measure(images, opaque, darkroom).items()
        }
        logged = {logged_as(column, measured): value for column, value in parameters.items()}
        self._rows[slot] = {"file": name, **logged, "set_aside": "", **measured}
        self._images[slot] = ruler.binned(images[0])
        self._sums.include(slot)

    def _measured(self, slot: int) -> dict[str, Any]:
        if self.basis is None or self._run is None or self._images is None or self._rows[slot]["set_aside"]:
            return {}
        run = replace(self._run, table=pd.DataFrame({"set_aside": [""]}))
        found = measure_in(self.basis, Shots(blocks_of(self._images[slot : slot + 1]), run))
        return dict(zip(found.names, found.weights[0].tolist(), strict=True)) | {"flag": found.flags[0]}

    @one_blas_thread()
    def batch(self, *, tabled: bool = True) -> Shots:
        """The window's shots as `load` would give them, with masks and probes from them all.

        With `tabled`, the options `table` and `where` are applied.
        """
        if self._window is None:
            raise EigenshotError("there is no shot yet: add some first")
        feed = Feed.of_stacks(self._window.stacks(self._lock), self._whole, self.options.resources)
        feed, notes = with_table(feed, self.options) if tabled else (feed, [])
        options = replace(
            self.options, exclude=None, keep=[name for name in feed.names if name in self._kept]
        )
        shots = developed(feed, options, self._saved.run.darkroom if self._saved else None)
        return replace(
            shots, run=replace(shots.run, notes=(*notes, *shots.notes), recipe=recorded(self.given))
        )

    def adopt(self, analysis: Analysis | None, run: Run) -> None:
        """Treat further shots with this run's masks and probes, and measure them in this analysis."""
        with self._lock:
            self._run, self._renewed, self.basis = run, self.count, self._saved or analysis

    def renew(self) -> None:
        """Find masks and probes from the whole window, and develop all its shots again."""
        with self._lock:
            shots = self.batch(tabled=False)
            assert self._window
            if self._images is None:
                # Rows that lie a power of two apart would all compete for the same lines of the cache.
                padded = np.empty((self._size, shots.mask.size + 80), np.float32)
                self._images = padded[:, : shots.mask.size].reshape(self._size, *shots.mask.shape)
            self._sums, slots = RunningPCA(self._images), self._window.slots
            self._images[slots] = shots.images
            self._rows = dict(zip(slots.tolist(), shots.run.rows(), strict=True))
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
            self._run, table=table, parameters=tuple(name for name in table.columns if name not in own)
        )
        matrix = self._images.reshape(self._size, -1)
        return Shots(Held(matrix, slots, sample_shape=self._images.shape[1:], used=run.used), run)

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
            shots = self.shots()
            analysis = analyse(
                shots, self.pca(n_components), method, after=None if self._saved else self.basis
            )
            self.basis = self._saved or analysis
            return analysis

    def phase(self, **settings: Any) -> Phase:
        """As `eigenshot.phase`."""
        return interferometer.phase(self.shots(), **settings)

    def calibrate(self, scan: str | ArrayLike, **settings: Any) -> Calibration:
        """As `eigenshot.calibrate`."""
        return interferometer.calibrate(self.shots(), scan, **settings)
