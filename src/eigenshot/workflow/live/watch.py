"""A watch over a folder: one loop takes every shot, and another runs the batch verbs on the window as often as it can."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from threading import Event, RLock, Thread
from typing import Any

import numpy as np
import pandas as pd
import watchfiles

from eigenshot.arrays import Array
from eigenshot.compute.threads import alone
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics import alerts
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.interference.phase import FEWEST_SHOTS, Phase
from eigenshot.physics.measurement import measure_in
from eigenshot.reading.arrivals import Arrival, Arrivals
from eigenshot.reading.layout.order import chronological, natural
from eigenshot.reading.source import plan_listing
from eigenshot.reading.tables.text_files import write_table
from eigenshot.report.page import Page
from eigenshot.report.pages import watch
from eigenshot.separation.pca.principal import FEWEST_SAMPLES
from eigenshot.workflow.analyze import analyze_shots
from eigenshot.workflow.apply import saved_result
from eigenshot.workflow.calibrate import calibrate
from eigenshot.workflow.live.alerting import Alerts
from eigenshot.workflow.live.journal import Journal
from eigenshot.workflow.live.rounds import Round, phase_on_arrival, rows_of
from eigenshot.workflow.live.session import Live, with_weights
from eigenshot.workflow.phase import phase
from eigenshot.workflow.saving import hdf5
from eigenshot.workflow.saving.files import write_all
from eigenshot.workflow.saving.folder import RESULT_FILES, check_replaceable, staged
from eigenshot.workflow.saving.plain import json_ready
from eigenshot.workflow.saving.recipe import recorded

RESCAN = 0.25  # seconds at least between listings of the whole folder
REST = 2.0  # times as long as a round took, before the next
SHOTS_FOR_COLUMNS = 60  # or the window, if that is shorter: they show a mode's spread to 10%
MOST_HISTORY = 10_000  # rows in one answer
FREE_TO_CHANGE = (
    "table",
    "where",
    "exclude",
    "keep",
    "units",
)  # at a restart: the other options define the columns


class Watched(Live):
    """A window that keeps only its newest image, since each round makes its own, and knows the shots of earlier starts."""

    names: Callable[[], list[str]]

    def _keep_images(self, shots: Shots, slots: Array) -> None:
        self._images = np.array(shots.images[-1:])

    def every_name(self) -> list[str]:
        return self.names()


class Watch:
    """A running watch of one folder. `latest`, `history` and `page` may be called from any thread."""

    def __init__(
        self,
        given: Mapping[str, Any],
        output: Path,
        say: Callable[[str], None],
        *,
        window: int = 200,
        basis: str | None = None,
        scan: str | None = None,
        n_components: int | None = None,
        method: str = "auto",
        interferometer: Mapping[str, Any] | None = None,
    ) -> None:
        """`interferometer` has the options of `phase`."""
        options = dict(given)
        source = options.pop("source", None)
        if not isinstance(source, str | Path) or not (root := Path(source).expanduser().resolve()).is_dir():
            raise EigenshotError(f"the source is {source!r}: give one folder that exists")
        if output.resolve() in (root, *root.parents):
            raise EigenshotError(f"the output folder {output} holds the shots: choose one of its own")
        self._live = Watched(window, basis=basis, auto_renew=False, **options)
        self._live.names = self._in_order
        self._root, self._output, self._say, self._window = root, output, say, window
        self._scan, self._n_components, self._method = scan, n_components, method
        self._saved, self._settings = self._live.basis, dict(interferometer or {})
        self._recipe = recorded({"source": root}) | ({"apply": recorded({"basis": basis})} if basis else {})
        self._recipe |= {"phase": recorded(self._settings)} if self._settings else {}
        self._inputs = self._recipe | recorded(self._live.given)
        fringe = self._settings.pop("basis", None)
        self._fringe = saved_result(fringe, Phase, "phase") if fringe else None
        check_replaceable(output, RESULT_FILES, self._inputs)
        chosen = self._live.options
        self._arrivals = Arrivals(
            root,
            lambda listing: plan_listing(listing, chosen),
            output.resolve(),
            told=bool(chosen["frames"]),
            any_suffix=bool(chosen["reader"]),
        )
        self._journal = Journal(output, root)
        self._refuse_other_columns()
        self._alerts, self.stopping = Alerts(self._journal, say), Event()
        self._paths: SimpleQueue[list[str]] = SimpleQueue()
        self._rounding, self._round = RLock(), Round()
        self._names, self._order = self._journal.names(), list[str]()
        self._recent = OrderedDict(
            (row["file"], row) for row in self._journal.rows(max(0, len(self._names) - window))
        )
        self._last_at: float | None = self._journal.recall("last_at")
        self._segment, self._arriving, self._revising = 0, list[str](), RLock()
        self._covered = self._pinned_at = (
            0  # counts of shots: at the last round, and when the columns were fixed
        )
        self._taking, self._enough = RLock(), min(window, SHOTS_FOR_COLUMNS)
        self._refilled = len(self._recent)
        self._pins: dict[str, Any] = {}

    def _refuse_other_columns(self) -> None:
        defining = json_ready(
            {name: value for name, value in self._inputs.items() if name not in FREE_TO_CHANGE}
        )
        earlier = self._journal.recall("options") or defining
        if changed := [name for name in earlier | defining if earlier.get(name) != defining.get(name)]:
            self._journal.close()
            raise EigenshotError(
                f"{self._output} holds a watch with another {changed[0].replace('apply', 'basis')}, "
                "whose columns would mean something else: choose another output folder"
            )
        self._journal.remember("options", defining)

    def _in_order(self) -> list[str]:
        """All shots, also those that wait, as a batch run would list them."""
        waiting = [name for name in self._arrivals.problems(0) if "." in name]
        if len(self._order) != len(names := list(dict.fromkeys(self._names + self._arriving + waiting))):
            self._order = [
                name for _, name in sorted(zip(map(natural, chronological(names)), names, strict=True))
            ]
        return self._order

    def _with_log(self, rows: list[dict[str, Any]], *, hurry: bool = False) -> list[dict[str, Any]]:
        """The log may have grown since the rows were written."""
        if not rows or self._live.options["table"] is None:
            return rows
        logged = self._live.logged([row["file"] for row in rows], hurry=hurry).to_dict("records")
        return [
            row
            | {
                f"{name}_logged" if f"{name}_logged" in row else str(name): value
                for name, value in own.items()
                if pd.notna(value)
            }
            for row, own in zip(rows, logged, strict=True)
        ]

    def latest(self) -> dict[str, Any]:
        with self._revising:
            found, count, newest = self._round, len(self._names), list(self._recent.values())[-1:]
        last = next(iter(self._with_log(newest, hurry=True)), None)
        values = {
            "shots": count,
            "last": last,
            "seconds_since_last": self._last_at and time.time() - self._last_at,
            "analysed": found.count,
            "alerts": self._alerts.all,
        }
        return dict(json_ready(values | watch.numbers(found.modes, self._readout(), found.calibration, last)))

    def history(self, since: int) -> list[dict[str, Any]]:
        """The rows from this index on, as they stand now."""
        return json_ready(self._with_log(self._journal.rows(since, MOST_HISTORY)))  # type: ignore[no-any-return]

    def page(self) -> Page:
        found, rows = self._round, list(self._recent.values())
        table = pd.DataFrame(rows, index=range(len(self._names) - len(rows), len(self._names)))
        return watch.page(
            self._root.name,
            table,
            self._live.last_image(),
            self._alerts.all,
            found.first,
            found.analysis,
            self._readout(),
            found.calibration,
        )

    def _readout(self) -> Phase | None:
        return self._round.phase or self._fringe

    def run(self) -> None:
        """Take shots until `stopping` is set, then write the results."""
        self._arrivals.taken, self._arrivals.units = set(self._names), self._journal.recall("units") or {}
        helpers = [Thread(target=target, daemon=True) for target in (self._listen, self._keep_analysing)]
        try:
            for helper in helpers:
                helper.start()
            self._take_shots(frozenset(self._recent))
            self.stopping.set()
            helpers[1].join()
            self._finish()
        finally:
            self.stopping.set()
            helpers[0].join(2)
            self._journal.close()

    def _take_shots(self, again: frozenset[str]) -> None:
        """`again` are the shots that refill the window after a restart."""
        due, units = 0.0, dict(self._arrivals.units)
        while not self.stopping.is_set():
            if (start := time.monotonic()) >= due:
                self._arrivals.notice(self._arrivals.walk())
                due = time.monotonic() + max(RESCAN, 30 * (time.monotonic() - start))
            while not self._paths.empty():
                self._arrivals.notice(self._paths.get())
            for arrival in self._arrivals.ready(again):
                while self._arrivals.notes:
                    self._say(self._arrivals.notes.pop(0))
                self._round_before_eviction()
                with self._taking:
                    self._take(arrival, counted=arrival.name in again)
                if self.stopping.is_set():
                    return
            again, self._refilled = frozenset(), min(self._refilled, self._live.count)
            if self._arrivals.units != units:
                self._journal.remember("units", units := dict(self._arrivals.units))
            waiting = {name: f"{name} is waiting: {why}." for name, why in self._arrivals.problems().items()}
            self._alert(
                "files", {name: text for name, text in waiting.items() if name not in self._arrivals.queued}
            )
            self.stopping.wait(0.01)

    def _round_before_eviction(self) -> None:
        """A shot that came before the columns were fixed must not leave the window without a round in them."""
        live = self._live
        if (live.count - self._covered >= self._window and self._unsettled) or (
            live.count == self._window and not live.pinned
        ):
            self._analyse_safely()
            self._covered = live.count

    @property
    def _unsettled(self) -> bool:
        return not self._live.pinned or self._covered < self._pinned_at

    def _take(self, arrival: Arrival, *, counted: bool) -> None:
        live, name = self._live, arrival.name
        self._arriving = [name] * (not counted)
        row = live.add(
            {role: stack[0] for role, stack in arrival.stacks.frames.items()},
            arrival.stacks.first_parameters(),
            name=name,
        )
        if counted:
            return
        row = with_weights(row, phase_on_arrival(live.last_shot(), self._readout(), self._settings))
        row |= {"flag": ""} if "flag" in row and not self._saved else {}  # the round says which shots are odd
        faults = alerts.of_shots([*self._recent.values(), row])
        row |= {"flag": alerts.NO_ATOMS} if alerts.NO_ATOMS in faults else {}
        if arrival.overwritten:
            faults["overwritten"] = (
                "The camera is overwriting earlier files. Each new shot is kept, with a count after its name."
            )
        if live.segment != self._segment:
            faults["segment"] = f"The frames have another shape now, so a new segment starts before {name}."
            self._segment = live.segment
        row |= {"segment": self._segment} if self._segment else {}
        with self._revising:
            self._journal.put({name: row})
            self._recent[name], self._last_at = row, time.time()
            while len(self._recent) > self._window:
                self._recent.popitem(last=False)
            self._arriving = []
            self._names.append(name)
        self._alert("shots", faults)

    def _listen(self) -> None:
        """Change events, where there are any, bring a file sooner than the next listing."""
        try:
            for changes in watchfiles.watch(
                self._root,
                watch_filter=None,
                debounce=20,
                step=5,
                stop_event=self.stopping,
                raise_interrupt=False,
            ):
                self._paths.put([path for _, path in changes])
        except (OSError, RuntimeError) as error:
            self._say(f"No change events ({error}), so the folder is only listed.")

    def _keep_analysing(self) -> None:
        pause = 0.0
        with alone():  # the other cores are for the shots
            while not self.stopping.wait(max(0.1, pause)):
                start = time.monotonic()
                self._analyse_safely()
                pause = REST * (time.monotonic() - start) * (not self._unsettled)

    def _analyse_safely(self) -> None:
        with self._rounding:
            if (count := self._live.count) != self._round.count:
                with self._noting(problems := dict[str, str](), "The analysis"):
                    problems |= self._analyse().problems
                self._round = replace(self._round, count=max(count, self._round.count))
                self._alert("round", problems)

    @contextmanager
    def _noting(self, problems: dict[str, str], what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever goes wrong in one verb, the others and the shots must go on
            problems[what] = f"{what} failed: {error}."

    def _analyse(self) -> Round:
        """Run the verbs on the window, and put their values in place of those from the shots' arrival."""
        live, before = self._live, self._round
        count, full, segment, shots = live.count, len(live) >= self._enough, live.segment, live.batch()
        if (pinned := self._pinned("basis", shots)) and live.pinned is not pinned:  # after a restart
            live.pinned = pinned
            shots = live.batch()
        found, problems = Round(count, max(0, len(self._names) - len(shots)), shots), dict[str, str]()
        usable = shots.blocks.samples
        if self._fringe or usable >= FEWEST_SHOTS:
            with self._noting(problems, "The phase"):
                found = replace(found, phase=self._phase(shots))
                self._round = replace(self._round, phase=found.without_images().phase)
        if usable >= FEWEST_SAMPLES:
            with self._noting(problems, "The analysis"):
                wanted = self._n_components and min(self._n_components, usable - 1)
                found = replace(found, analysis=analyze_shots(shots, wanted, self._method, before.analysis))
        scan = self._scan
        if scan and found.phase and (scan not in shots.table or shots.table[scan].nunique() > 2):
            with self._noting(problems, "The calibration"):
                places = {name: self._settings.get(name) for name in ("reference", "ports")}
                found = replace(found, calibration=calibrate(shots, scan, **places))
        if live.log_problem and count > FEWEST_SAMPLES:
            problems["table"] = f"The table can't be joined: {live.log_problem}."
        if live.segment != segment:
            return found

        whole = self.stopping.is_set() and len(self._names) <= len(
            shots
        )  # then the last round gives every row
        light, basis = found.without_images(), self._saved or (None if whole else pinned)
        weights = measure_in(basis, shots) if basis else found.analysis
        if weights and found.analysis and not self._saved:
            weights = replace(weights, flags=found.analysis.flags)
        if not basis and light.analysis and full:  # soon rows will leave, so the columns must stay
            self._pin("basis", light.analysis)
            live.pinned = self._pins["basis"]
        settled = live.basis is live.pinned
        live.adopt(light.analysis, shots.run)
        self._pinned_at = self._pinned_at if settled and live.pinned and before.count else live.count
        if count >= self._refilled:  # else fewer shots than before the restart would give poorer values
            self._revise(rows_of(shots, weights, found.phase))
        if found.analysis:
            self._alert("modes", alerts.of_rounds(found.analysis, before.analysis))
        self._covered = max(self._covered, count * (usable >= FEWEST_SHOTS))
        self._round = light  # all at once, since the page is drawn again only when the count changes
        return replace(found, problems=problems)

    def _phase(self, shots: Shots) -> Phase:
        """The reference port stays the same, and so do the zero and the sign of a phase on the full circle."""
        settings = self._settings
        if basis := self._fringe or self._pinned("fringe", shots):
            return phase(
                shots,
                basis=basis,
                **{name: value for name, value in settings.items() if name not in ("reference", "ports")},
            )
        found = phase(shots, **{"reference": self._journal.recall("reference"), **settings})
        if found.detected and len(self._live) >= self._enough:
            self._journal.remember("reference", found.port_centres[found.reference])
            if found.full_circle and found.trusted:
                self._pin("fringe", found)
        return found

    def _pin(self, name: str, result: Analysis | Phase) -> None:
        hdf5.write_result(result, scratch := self._output / f".eigenshot-{name}.part")
        scratch.replace(scratch.with_suffix(".h5"))
        self._pins[name] = replace(result, shots=None)

    def _pinned(self, name: str, shots: Shots) -> Any:
        """The result that defines some columns for good, if it is for frames of this shape."""
        if name not in self._pins and (path := self._output / f".eigenshot-{name}.h5").exists():
            self._pins[name] = hdf5.open(path)
        return (
            result if (result := self._pins.get(name)) and result.run.mask.shape == shots.mask.shape else None
        )

    def _revise(self, rows: list[dict[str, Any]]) -> None:
        with self._taking, self._revising:
            known = set(self._names[-2 * self._window :])
            revised = {
                row["file"]: row | ({"segment": self._segment} if self._segment else {})
                for row in rows
                if row["file"] in known
            }
            for name, row in revised.items():
                if self._recent.get(name, {}).get("flag") == alerts.NO_ATOMS:
                    row["flag"] = alerts.NO_ATOMS
            self._journal.put(revised)
            self._recent.update({name: row for name, row in revised.items() if name in self._recent})

    def _alert(self, test: str, faults: Mapping[str, str]) -> None:
        self._alerts.update(test, faults, len(self._names))

    def _finish(self) -> None:
        """The reports are on the window, and the table has every shot."""
        unread, found = self._arrivals.unread(), Round()
        if not self._names and not unread:
            self._say("No shot has arrived, so nothing was written.")
            return
        with self._noting(problems := dict[str, str](), "The last analysis"):
            problems |= (found := self._analyse()).problems
        for problem in problems.values():
            self._say(problem)
        if unread:
            self._say(
                f"Shots that were not read: {len(unread)}. The table says why, and a restart takes them up."
            )
        self._journal.remember("last_at", self._last_at)
        rows = [*self._journal.rows(), *({"file": name, "set_aside": why} for name, why in unread.items())]
        places = {name: place for place, name in enumerate(self._in_order())}
        table = pd.DataFrame(
            self._with_log(sorted(rows, key=lambda row: places.get(row["file"], len(places))))
        )
        with staged(self._output, RESULT_FILES, self._inputs) as stage:
            if found.shots:
                run = replace(found.shots.run, recipe=self._recipe | found.shots.run.recipe)
                write_all(replace(found.analysis, run=run) if found.analysis else run, stage)
            write_table(table[self._live.chosen(table)], stage / "shots.csv")
        for name, result in {"phase": found.phase, "calibration": found.calibration}.items():
            if result and result.detected:
                self._say(f"The {name}: {result.save(self._output / name) / 'report.html'}")
        self._say(
            f"Report: {self._output / 'report.html'}"
            if found.shots
            else f"Table: {self._output / 'shots.csv'}"
        )
