"""A watch over a folder: one loop takes every shot, and another analyses the window as often as it can."""

import re
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

import pandas as pd
import watchfiles

from eigenshot.compute.threads import alone
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics import alerts
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.modes import LABELS
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.phase import FEWEST_SHOTS, Phase
from eigenshot.physics.measurement import measure_in
from eigenshot.reading.arrivals import Arrival, Arrivals
from eigenshot.reading.layout.order import natural
from eigenshot.reading.source import plan_listing
from eigenshot.reading.tables.text_files import write_table
from eigenshot.report.page import Page
from eigenshot.report.pages import watch
from eigenshot.separation.pca.principal import FEWEST_SAMPLES
from eigenshot.workflow.analyze import analyze_shots
from eigenshot.workflow.calibrate import calibrate
from eigenshot.workflow.live.journal import Journal
from eigenshot.workflow.live.session import Live
from eigenshot.workflow.phase import phase
from eigenshot.workflow.saving.files import write_all
from eigenshot.workflow.saving.folder import RESULT_FILES, check_replaceable, staged
from eigenshot.workflow.saving.plain import json_ready
from eigenshot.workflow.saving.recipe import recorded

RESCAN = 0.25  # seconds at least between listings of the whole folder
REST = 2.0  # times as long as an analysis took, before the next


@dataclass(frozen=True)
class Results:
    """The results for the window, as it was after so many shots."""

    count: int = 0
    shots: Shots | None = None
    analysis: Analysis | None = None
    phase: Phase | None = None
    calibration: Calibration | None = None


class Watch:
    """A running watch of one folder. `latest` and `page` may be called from any thread."""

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
    ) -> None:
        options = dict(given)
        source = options.pop("source", None)
        if not isinstance(source, str | Path) or not (root := Path(source).expanduser().resolve()).is_dir():
            raise EigenshotError(f"the source is {source!r}: give one folder that exists")
        if output.resolve() in (root, *root.parents):
            raise EigenshotError(f"the output folder {output} holds the shots: choose one of its own")
        self._live = Live(window, basis=basis, auto_renew=False, **options)
        self._root, self._output, self._say, self._window = root, output, say, window
        self._scan, self._n_components, self._method, self._saved = (
            scan,
            n_components,
            method,
            self._live.basis,
        )
        self._recipe = recorded({"source": root}) | ({"apply": recorded({"basis": basis})} if basis else {})
        self._inputs = self._recipe | recorded(self._live.given)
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
        self._paths: SimpleQueue[list[str]] = SimpleQueue()
        self.stopping = Event()
        self._count, self._results = 0, Results()
        self._recent: deque[dict[str, Any]] = deque(maxlen=window)
        self._alerts: deque[dict[str, Any]] = deque(maxlen=20)

    def latest(self) -> dict[str, Any]:
        results, recent = self._results, list(self._recent)
        values = {
            "shots": self._count,
            "last": recent[-1] if recent else None,
            "analysed": results.count,
            "alerts": list(self._alerts),
        }
        return json_ready(values | watch.numbers(results.analysis, results.phase, results.calibration))  # type: ignore[no-any-return]

    def page(self) -> Page:
        results = self._results
        texts = [f"At shot {max(0, alert['shots'] - 1)}: {alert['text']}" for alert in self._alerts]
        table = pd.DataFrame(list(self._recent))
        return watch.page(
            self._count,
            table,
            self._live.last_image(),
            texts,
            results.analysis,
            results.phase,
            results.calibration,
        )

    def run(self) -> None:
        """Take shots until `stopping` is set, then write the five files."""
        names = self._journal.names()
        self._count, self._arrivals.taken = len(names), set(names)
        helpers = [Thread(target=target, daemon=True) for target in (self._listen, self._keep_analysing)]
        try:
            for helper in helpers:
                helper.start()
            self._take_shots(frozenset(names[-self._window :]))
            self.stopping.set()
            helpers[1].join()
            self._finish()
        finally:
            self.stopping.set()
            helpers[0].join(2)
            self._journal.close()

    def _take_shots(self, again: frozenset[str]) -> None:
        """`again` are the shots that refill the window after a restart."""
        due, told = 0.0, set[tuple[str, str]]()
        while not self.stopping.is_set():
            if (start := time.monotonic()) >= due:
                self._arrivals.notice(self._arrivals.walk())
                due = time.monotonic() + max(RESCAN, 30 * (time.monotonic() - start))
            try:
                while True:
                    self._arrivals.notice(self._paths.get_nowait())
            except Empty:
                pass
            for arrival in self._arrivals.ready(again):
                while self._arrivals.notes:
                    self._say(self._arrivals.notes.pop(0))
                self._take(arrival, counted=arrival.name in again)
                if self.stopping.is_set():
                    return
            again = frozenset()
            problems = {
                entry for entry in self._arrivals.problems().items() if entry[0] not in self._arrivals.queued
            }
            for name, problem in problems - told:
                self._alert(f"{name} is waiting: {problem}.")
            told = problems
            self.stopping.wait(0.01)

    def _take(self, arrival: Arrival, *, counted: bool) -> None:
        frames = {role: stack[0] for role, stack in arrival.stacks.frames.items()}
        settled = self._saved or self._results.count >= alerts.SETTLED
        row = self._live.add(frames, arrival.stacks.first_parameters(), name=arrival.name)
        if not settled and row.get("flag"):
            row["flag"] = ""
        if not counted:
            self._journal.append(arrival.name, row)
        self._recent.append(row)
        self._count += not counted
        if row["set_aside"] and not counted:
            self._alert(f"{arrival.name} failed: {row['set_aside']}.")
        elif row.get("flag") and not counted:
            self._alert(f"{arrival.name} is unusual: {row['flag']}.")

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
                if self._live.count != self._results.count:
                    try:
                        self._analyse()
                    except Exception as error:  # whatever goes wrong here, the shots must still be taken
                        self._results = replace(self._results, count=self._live.count)
                        self._alert(f"The analysis failed: {error}.")
                pause = REST * (time.monotonic() - start)

    def _analyse(self) -> None:
        count, before = self._live.count, self._results.analysis
        shots = self._live.batch()
        results = Results(count, shots)
        if shots.blocks.samples >= FEWEST_SAMPLES:
            wanted = self._n_components and min(self._n_components, shots.blocks.samples - 1)
            analysis = analyze_shots(shots, wanted, self._method, before)
            results = Results(count, None, replace(analysis, shots=None))
            for text in alerts.new_modes(analysis, before) + alerts.drifts(
                measure_in(self._saved, shots) if self._saved else analysis
            ):
                self._alert(text)
            if analysis.clouds > 1 and shots.blocks.samples >= FEWEST_SHOTS:
                results = replace(results, phase=phase(shots))
        self._live.adopt(results.analysis, shots.run)
        scan, calibration = self._scan, self._results.calibration
        try:
            if scan and results.phase and (scan not in shots.table or shots.table[scan].nunique() > 2):
                calibration = calibrate(shots, scan)
        finally:  # all at once, since the page is drawn again only when the count changes
            kept = shots if self.stopping.is_set() else None
            self._results = replace(results, shots=kept, calibration=calibration)

    def _alert(self, text: str) -> None:
        if text not in (alert["text"] for alert in list(self._alerts)[-5:]):
            self._alerts.append({"shots": self._count, "text": text})
            self._say(text)

    def _finish(self) -> None:
        """The report is on the window. The table has every shot, with the window's values where there are any."""
        if not self._live.count:
            self._say("No shot has arrived, so nothing was written.")
            return
        try:
            self._analyse()
        except EigenshotError as error:
            self._say(f"The last analysis failed: {error}")
        shots, analysis = self._results.shots, self._results.analysis
        table = self._journal.table().set_index("file", drop=False)
        waiting = self._arrivals.problems(0)
        with staged(self._output, RESULT_FILES, self._inputs) as stage:
            if shots:
                run = replace(shots.run, recipe=self._recipe | shots.run.recipe)
                final = write_all(replace(analysis, run=run, shots=shots) if analysis else run, stage).table
                if self._results.phase:
                    final = final.assign(
                        **{
                            name: getattr(self._results.phase, name)
                            for name in ("fraction", "phase", "phase_error")
                        }
                    )
                table = self._merged(table, final.set_index("file", drop=False), run.parameters)
            unread = pd.DataFrame({"file": sorted(waiting, key=natural)}).assign(
                set_aside=lambda rows: rows["file"].map(waiting)
            )
            write_table(pd.concat([table, unread]) if len(unread) else table, stage / "shots.csv")
        self._say(f"Report: {self._output / 'report.html'}")

    def _merged(self, journal: pd.DataFrame, final: pd.DataFrame, logged: Collection[str]) -> pd.DataFrame:
        """Every shot, with columns for one set of modes: the saved one, or else the last round's."""

        def weights_in(table: pd.DataFrame) -> list[str]:
            names = (name for name in table.columns if name not in logged)
            return [name for name in names if re.sub(r"_\d+$", "", name) in LABELS]

        if self._saved:
            final = final.drop(columns=weights_in(final))
        else:
            journal = journal.drop(columns=[name for name in weights_in(journal) if name not in final])
        if (
            "flag" in journal
        ):  # what was said when a shot came stands, if the last round has nothing against it
            said = journal["flag"].reindex(final.index)
            final = final.assign(
                flag=final["flag"].where(final["flag"] != "", said) if "flag" in final else said
            )
        on_arrival = [name for name in weights_in(journal) if name not in final]
        rows = [final.join(journal[on_arrival]), journal.drop(final.index, errors="ignore")]
        return pd.concat(rows).loc[journal.index]
