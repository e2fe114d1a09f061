"""`Live`: add shots as they are taken, and ask for results at any time."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.compute.inputs import blocks_of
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
from eigenshot.reading.layout.listing import list_files
from eigenshot.reading.layout.plan import Plan
from eigenshot.reading.source import from_arrays, plan_of
from eigenshot.reading.stacks import read_stacks
from eigenshot.reading.tables.selection import logged_as, matching, picks
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.incremental import IncrementalPCA, continued
from eigenshot.workflow.analyze import analyze_shots
from eigenshot.workflow.apply import options_of, saved_analysis
from eigenshot.workflow.calibrate import calibrate
from eigenshot.workflow.live.log import Log
from eigenshot.workflow.live.window import Entry, Window
from eigenshot.workflow.load import measured_shots
from eigenshot.workflow.pca import pca
from eigenshot.workflow.phase import Ports, phase
from eigenshot.workflow.saving.recipe import recorded

CONTEXT = 7  # earlier shots that a new one is screened against
LONGEST_WINDOW = 20_000
LASTING = 3  # shots in a row of another shape, which start a new segment
FEW_FOR_MASKS = 8  # shots, below which each new one changes the masks much
NOT_CHOSEN = "left out by where"


class Live:
    """The last `window` shots of a stream. Each result equals the batch result on `shots()`.

    Choose this inside a control loop or a lyse routine. Masks and probes are found anew whenever the window's shots
    are half new, and by `renew`. Three shots in a row of another shape start a new `segment`, with an empty window.
    One thread may add shots while another calls `batch` and `adopt`.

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
        self._size, self._auto_renew, self._lock = window, auto_renew, RLock()
        self._saved = self.basis
        self._kept: set[str] = set()  # by name, since a shot's index is known only as it is added
        self._log = Log(self.options["table"])
        self._plan: Plan | None = None
        self._names: list[str] = []
        self._strangers: list[tuple[dict[str, Array], Entry]] = []
        self._early: list[Entry] = []  # failed shots that came before any frames
        self.segment = 0
        self._start_segment()

    def _start_segment(self) -> None:
        self._window: Window | None = None
        self._run: Run | None = None  # with the masks and probes in use
        self._whole: tuple[int, ...] = ()
        self._renewed = 0  # the window's count of shots at that time
        self._rows: dict[int, dict[str, Any]] = {}
        self._clouds: dict[int, Clouds] = {}  # of each shot by itself
        self._context: list[Exposures] = []
        self._images: Array | None = None
        self._sums: IncrementalPCA | None = None
        self._last_pca: Decomposition | None = None
        self.basis = self.pinned = self._saved  # the modes of a pinned analysis are kept for good

    def __len__(self) -> int:
        return min(self._window.count, self._size) if self._window else 0

    @property
    def count(self) -> int:
        """All shots that were added, in the window or past it."""
        return len(self._names)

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
        weights of its modes and a `flag`. A shot that failed or can't be read is set aside, and raises nothing.
        """
        frames, problem = dict[str, Array](), ""
        if isinstance(shot, str | PathLike):
            shot, own, problem = self._read(path := Path(shot))
            parameters, name = own | dict(parameters or {}), name or path.name
        if not problem:
            raw = from_arrays(
                np.atleast_2d(shot) if isinstance(shot, np.ndarray) else shot, {**self.options, "table": None}
            )
            if len(raw) != 1:
                raise EigenshotError(f"add takes one shot, not {len(raw)}: call it for each")
            frames = {role: stack[0] for role, stack in raw.read().frames.items()}
        with self._lock:
            entry = Entry(name or f"shot {self.count}", bool(name), problem, dict(parameters or {}))
            if self._listed(self.options["exclude"], entry.name):
                entry = replace(entry, problem="excluded")
            if self._listed(self.options["keep"], entry.name):
                self._kept.add(entry.name)
            self._names.append(entry.name)
            if self._window is None and not frames:
                self._early.append(entry)
                return {"file": entry.name, **entry.parameters, "set_aside": entry.problem}
            if self._window is None:
                self._open_window(frames, raw.whole)
            self._follow_the_camera(frames, entry, raw.whole if frames else ())
            row = self._put(frames, entry)
            if self.options["table"] is not None:
                logged = self.logged([entry.name], hurry=True).dropna(axis=1)
                weights = self.basis.names if self.basis else ()
                row |= {logged_as(str(column), weights): values.iloc[0] for column, values in logged.items()}
            return (
                row
                if not self.options["where"] or self.chosen(pd.DataFrame([row]))[0]
                else row | {"set_aside": NOT_CHOSEN}
            )

    def _read(self, path: Path) -> tuple[dict[str, Array], dict[str, Any], str]:
        """A shot's frames and parameters, or why there are none. A shot without light is read as the last one was."""
        try:
            try:
                plan = self._plan = plan_of(path, self.options)
            except EigenshotError:
                if self._plan is None:
                    raise
                plan = self._plan.extended(list_files(path))
            read = read_stacks(plan)
        except EigenshotError as error:
            return {}, {}, str(error)
        return read.frames, read.first_parameters(), read.problems[0]

    def _open_window(self, frames: dict[str, Array], whole: tuple[int, ...]) -> None:
        example = {
            role: frame.astype(np.float32) if len(frames) == 1 else frame for role, frame in frames.items()
        }
        self._window, self._whole = Window(self._size, example), whole
        while self._early:
            self._put({}, self._early.pop(0))

    def _follow_the_camera(self, frames: dict[str, Array], entry: Entry, whole: tuple[int, ...]) -> None:
        """Start a new segment if the last few shots agree with each other, and not with the window."""
        assert self._window
        if not frames:
            return
        alike = [each for each in self._strangers if each[0]["atoms"].shape == frames["atoms"].shape]
        self._strangers = [*alike, (frames, entry)] if self._window.problem_with(frames) else []
        if len(self._strangers) == LASTING and not self._saved:
            earlier, self._strangers, self.segment = self._strangers[:-1], [], self.segment + 1
            self._start_segment()
            self._open_window(frames, whole)
            for stranger in earlier:
                self._put(*stranger)

    def _put(self, frames: dict[str, Array], entry: Entry) -> dict[str, Any]:
        window = self._window
        assert window is not None
        slot, exposures = (
            window.count % self._size,
            Exposures({role: frame[None] for role, frame in frames.items()}),
        )
        problem = (
            entry.problem
            or window.problem_with(frames)
            or "NaN or infinity in its pixels" * bool(not_finite(exposures)[0])
        )
        reason = problem or self._screened(exposures, entry.name)
        if self._sums:
            self._sums.release(slot)
        window.put(frames, replace(entry, problem=problem, unlit=reason * ("no light" in reason)))
        self._rows[slot] = {"file": entry.name, **entry.parameters, "set_aside": reason}
        half_new = window.count - self._renewed > min(self._renewed, self._size) // 2
        due = self._run is None or (
            half_new and not self._saved and (self._auto_renew or self._renewed < FEW_FOR_MASKS)
        )
        try:
            if not reason and due:
                self.renew()
            elif not reason:
                self._reduce(exposures, entry, slot)
        except EigenshotError as error:
            self._rows[slot]["set_aside"] = str(error)
        if self._rows[slot]["set_aside"] and self._images is not None:
            self._image(slot)[:] = np.nan
        return with_weights(self._rows[slot], self._measured(slot))

    def _listed(self, shots: Any, name: str) -> bool:
        """Whether the shot that is about to be added is among these."""
        return any(picks(each, self.count, name) for each in (() if shots is None else shots))

    def _screened(self, exposures: Exposures, name: str) -> str:
        if not exposures.absorption or name in self._kept:
            return ""
        recent = [*self._context, exposures.coarse()]
        together, usual = Exposures.joined(recent), dict[str, Any]()
        reasons = screen(together, np.ones(len(recent), bool), usual)
        reason = str(with_repeats(reasons, fingerprints(together), usual)[-1])
        if "no light" not in reason:  # any other lasting change becomes the new normal
            self._context = recent[-CONTEXT:]
        return reason

    def _image(self, slot: int) -> Array:
        """The place of a shot's image, `(1, rows, columns)`."""
        assert self._images is not None
        return np.asarray(self._images[slot % len(self._images)][None])

    @property
    def log_problem(self) -> str:
        """Why `table` can't be joined just now, or ""."""
        return self._log.problem

    def chosen(self, table: pd.DataFrame) -> Array:
        """The rows that `where` picks."""
        with suppress(EigenshotError):  # no shot has these parameters yet
            return matching(table, self.options["where"] or {})
        return np.zeros(len(table), bool)

    def logged(self, names: list[str], *, hurry: bool = False) -> pd.DataFrame:
        """The rows of `table` for these shots. Those that it lacks so far are empty."""
        rows = self._log.rows(self.every_name, named=self._window is None or self._window.named, hurry=hurry)
        return rows.reindex(names).reset_index(drop=True)

    def every_name(self) -> list[str]:
        """Those of all shots so far, in the order of the table's rows."""
        return self._names

    def _reduce(self, exposures: Exposures, entry: Entry, slot: int) -> None:
        assert self._run and self._run.reduction
        reduction, name, parameters = self._run.reduction, entry.name, entry.parameters
        factors, place = reduction.optics.factors(pd.DataFrame([parameters])), self._image(slot)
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
        if self._sums:
            self._sums.include(slot)

    def _measured(self, slot: int) -> dict[str, Any]:
        if self.basis is None or not (shot := self.last_shot(slot)):
            return {}
        found = measure_in(self.basis, shot)
        return dict(zip(found.names, found.weights[0].tolist(), strict=True)) | {"flag": found.flags[0]}

    def last_shot(self, slot: int | None = None) -> Shots | None:
        """The newest shot by itself, or None if it was set aside. Later shots overwrite its image."""
        if self._window is None or self._run is None:
            return None
        slot = (self._window.count - 1) % self._size if slot is None else slot
        if self._rows[slot]["set_aside"]:
            return None
        run = replace(self._run, table=pd.DataFrame({"set_aside": [""]}), units={}, clouds=self._clouds[slot])
        return Shots(blocks_of(self._image(slot)), run)

    @one_blas_thread()
    def batch(self, *, tabled: bool = True) -> Shots:
        """The window's shots as `load` would give them, with masks and probes from them all.

        With `tabled`, the options `table` and `where` are applied.
        """
        if self._window is None:
            raise EigenshotError("there is no shot yet: add some first")
        with self._lock:
            raw = self._window.raw_shots(self._whole)
        raw = raw.in_memory()
        if tabled:
            logged = self.logged(list(raw.names))
            raw = replace(raw.with_parameters(logged), units=logged.attrs.get("units", {}))
            if where := self.options["where"]:
                raw = raw.select(matching(raw.parameters(), where)).in_memory()
        unlit = self._window.unlit  # a window of mostly such shots would take them for the usual ones
        options: Options = {
            **self.options,
            "exclude": [index for index, name in enumerate(raw.names) if name in unlit],
            "keep": [n for n in raw.names if n in self._kept],
        }
        # Pinned modes go with the clouds that they were found on, but masks and probes follow the light.
        known = self.pinned.run if self.pinned else None
        shots = measured_shots(
            raw, options, replace(known, reduction=None) if known and not self._saved else known
        )
        reasons = [
            unlit.get(name, reason) for name, reason in zip(raw.names, shots.table["set_aside"], strict=True)
        ]
        return shots.with_run(table=shots.table.assign(set_aside=reasons), recipe=recorded(self.given))

    def adopt(self, analysis: Analysis | None, run: Run) -> None:
        """Treat further shots with this run's masks and probes, and measure them in this analysis."""
        with self._lock:
            if self._window is None or (self._run and run.mask.shape != self._run.mask.shape):
                return  # it is of an earlier segment
            # Modes go with the clouds that they were found on.
            analysis = self.pinned or analysis
            alike = analysis and analysis.run.clouds.regions.max() == run.clouds.regions.max()
            self._run, self._renewed, self.basis = (
                run,
                self._window.count,
                self._saved or (analysis if alike else None),
            )

    def renew(self) -> None:
        """Find masks and probes from the whole window, and reduce all its shots again."""
        with self._lock:
            shots = self.batch(tabled=False)
            assert self._window
            slots = self._window.slots
            self._rows = dict(zip(slots.tolist(), shots.run.rows(), strict=True))
            self._clouds = {slot: shots.run.clouds.of_shot(row) for row, slot in enumerate(slots.tolist())}
            self._keep_images(shots, slots)
            self.adopt(self.basis, shots.run)

    def _keep_images(self, shots: Shots, slots: Array) -> None:
        if self._images is None:
            # Rows that lie a power of two apart would all compete for the same lines of the cache.
            padded = np.empty((self._size, shots.mask.size + 80), np.float32)
            self._images = padded[:, : shots.mask.size].reshape(self._size, *shots.mask.shape)
        self._sums = IncrementalPCA(self._images)
        self._images[slots] = shots.images
        for slot in slots[shots.run.used]:
            self._sums.include(slot)

    def last_image(self) -> Array | None:
        """A copy of the newest shot's image, or None until a shot was usable."""
        with self._lock:
            if self._images is None or self._window is None:
                return None
            return np.array(self._image((self._window.count - 1) % self._size)[0])

    def shots(self) -> Shots:
        """A copy of the window's shots, from the oldest on, with `table` and `where` applied."""
        with self._lock:
            if self._window is None or self._run is None or self._images is None:
                raise EigenshotError("there is no usable shot yet: add some first")
            table = pd.DataFrame([self._rows[slot] for slot in self._window.slots])
            own = {"file", "set_aside", *self._run.table.columns} - set(self._run.parameters)
            logged = self.logged(list(table["file"])).rename(columns=lambda name: logged_as(name, own))
            table = table.assign(**{str(name): column for name, column in logged.items()})
            chosen = matching(table, self.options["where"] or {})
            table, slots = table[chosen].reset_index(drop=True), self._window.slots[chosen]
            run = replace(
                self._run,
                table=table,
                units=self._run.units | logged.attrs.get("units", {}),
                clouds=self._run.clouds.joined(
                    [None if self._rows[slot]["set_aside"] else self._clouds[slot] for slot in slots]
                ),
                kept=tuple(np.flatnonzero(table["file"].isin(self._kept)).tolist()),
                parameters=tuple(name for name in table.columns if name not in own),
            )
            return Shots(replace(blocks_of(self._images[slots]), used=run.used), run)

    @one_blas_thread()
    def pca(self, n_components: int | None = None) -> Decomposition:
        """As `eigenshot.pca`, from the running sums. Components keep the sign and order that they had last time."""
        with self._lock:
            if self._window is None or self._sums is None:
                raise EigenshotError("there is no usable shot yet: add some first")
            if self.options["where"]:
                found = pca(self.shots(), n_components)
            else:
                found = self._sums.pca(len(self), n_components)
                found = replace(found, weights=found.weights[self._window.slots])
            self._last_pca = continued(found, self._last_pca)[0]
            return self._last_pca

    @one_blas_thread()
    def analyze(self, n_components: int | None = None, *, method: str = "auto") -> Analysis:
        """As `eigenshot.analyze`. Modes keep their sign and order, and further shots are measured in them."""
        with self._lock:
            analysis = analyze_shots(self.shots(), n_components, method, None if self._saved else self.basis)
            self.basis = self.pinned or analysis
            return analysis

    def phase(
        self,
        *,
        scan: str | ArrayLike | None = None,
        period: float | None = None,
        visibility: float | None = None,
        middle: float | None = None,
        basis: Phase | str | PathLike[str] | None = None,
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
            middle=middle,
            basis=basis,
            reference=reference,
            ports=ports,
            fit=fit,
        )

    def calibrate(
        self, scan: str | ArrayLike, *, reference: Reference | None = None, ports: Ports | None = None
    ) -> Calibration:
        """Find the best pulse time in the window's shots, as `eigenshot.calibrate` does."""
        return calibrate(self.shots(), scan, reference=reference, ports=ports)


def with_weights(row: Mapping[str, Any], weights: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter that is named like a mode gives way, as in shots.csv."""
    return {logged_as(name, weights): value for name, value in row.items()} | dict(weights)
