"""The shots of a folder that is still being written, each taken up once it is whole."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TypeAlias
from zlib import crc32

import numpy as np

from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import MOST_FRAMES
from eigenshot.reading.layout.grouping import Shot
from eigenshot.reading.layout.listing import Listing, is_shot_file, listing_of, stamp
from eigenshot.reading.layout.names import claimed_role
from eigenshot.reading.layout.plan import Plan
from eigenshot.reading.stacks import Stacks, read_stacks
from eigenshot.reading.tables.file_names import scale_of

EXAMPLES = 3  # shots whose files stay in each listing, to show how later ones are grouped
QUIET = 0.02  # seconds that a file must have been left alone
PATIENCE = 10.0  # seconds until a shot that can't be read is spoken of
RETRY = 0.5  # seconds until a failed read is tried again, and then as long as it has waited

Stamps: TypeAlias = list[tuple[int, int] | None]


@dataclass(frozen=True)
class Arrival:
    """A shot whose files were `overwritten` has their name and a count."""

    name: str
    stacks: Stacks
    overwritten: bool = False


class Arrivals:
    """Each folder below `root` has a layout of its own, so a new day's folder may start its numbers again.

    A shot that can't be read is never given up: it waits, and is tried again when its files change, and ever
    more rarely if they don't.
    """

    def __init__(
        self, root: Path, planner: Callable[[Listing], Plan], skip: Path, *, told: bool, any_suffix: bool
    ) -> None:
        self._root, self._planner, self._skip, self._told, self._any_suffix = (
            root,
            planner,
            skip,
            told,
            any_suffix,
        )
        self._seen: dict[str, tuple[int, int] | None] = {}
        self._versions: dict[str, tuple[Stamps, int | None]] = {}  # of each shot as it was taken
        self._siblings: dict[Path, set[Path]] = {}  # the files of each taken file's shot
        self._retries: dict[str, float] = {}
        self._pending: dict[Path, set[Path]] = defaultdict(set)
        self._plans: dict[Path, Plan] = {}
        self._examples: dict[Path, set[Path]] = {}
        self._tried: dict[str, object] = {}
        self._problems: dict[str, tuple[float, str]] = {}
        self.taken: set[str] = set()
        self.queued: set[str] = set()  # waiting, as the control system has not run them yet
        self.units: dict[str, str] = {}  # those in which the names first gave each parameter
        self.notes: list[str] = []

    def walk(self) -> list[str]:
        """The files that are new or changed, by listing every folder: network drives send no change events."""
        found = (os.path.join(folder, name) for folder, _, names in os.walk(self._root) for name in names)  # noqa: PTH118
        return [path for path in found if self._seen.get(path) != stamp(Path(path))]

    def notice(self, paths: Iterable[str]) -> None:
        for text in set(paths):
            if (path := Path(text)).is_file() and (now := stamp(path)) != self._seen.get(text):
                self._seen[text] = now
                if self._skip not in path.parents and is_shot_file(
                    path.relative_to(self._root), self._any_suffix
                ):
                    role_folder = path.parent != self._root and (
                        claimed_role(path.parent.name) or len(path.parent.name) == 1
                    )
                    self._pending[path.parents[1] if role_folder else path.parent].update(
                        self._siblings.get(path, [path])
                    )

    def problems(self, patience: float = PATIENCE) -> dict[str, str]:
        """Why each shot that has long been waiting can't be read."""
        return {
            name: problem
            for name, (since, problem) in self._problems.items()
            if time.monotonic() - since >= patience
        }

    def ready(self, again: frozenset[str] = frozenset()) -> Iterator[Arrival]:
        """The shots that are whole, in natural order. Those taken before are passed over, unless named in `again`."""
        now = time.monotonic()
        for name in [name for name, due in self._retries.items() if due <= now]:
            del self._retries[name]
            self._tried = {
                key: state
                for key, state in self._tried.items()
                if key != name and not isinstance(state, dict)
            }
        for folder in sorted(folder for folder, files in self._pending.items() if files):
            self._pending[folder] = {path for path in self._pending[folder] if stamp(path)}
            if not (plan := self._plan(folder)):
                continue
            wanted: set[Path] = set()
            for index, name in enumerate(plan.names):
                files = {address.path for address in plan.shots[index].values()}
                if not files & self._pending[folder]:
                    continue
                stamps: Stamps = [stamp(address.path) for address in plan.shots[index].values()]
                new = name not in self.taken or name in again
                before, pixels = self._versions.setdefault(name, (stamps, None))
                changed = [one != other for one, other in zip(stamps, before, strict=False)]
                if not new and not all(
                    changed
                ):  # while a shot is overwritten, its old and new frames must not meet
                    wanted |= files if any(changed) else set()
                elif not (stacks := self._read(plan, index, name)):
                    wanted |= files
                else:
                    self._siblings |= dict.fromkeys(files, files)
                    for path in files:  # until its atoms frame came, the shot went by another's name
                        self._problems.pop(plan.listing.name(path), None)
                    self._versions[name] = stamps, (checksum := crc32(stacks.frames["atoms"].tobytes()))
                    if new or pixels not in (
                        None,
                        checksum,
                    ):  # lyse adds results to files, and leaves the pixels
                        names = (f"{name} ({times})" for times in count(2))
                        own = name if new else next(each for each in names if each not in self.taken)
                        self.taken.add(own)
                        yield Arrival(own, stacks, not new)
            placed = {address.path for shot in plan.shots for address in shot.values()}
            self._pending[folder] -= placed - wanted
            self._follow_the_camera(folder, plan)

    def unread(self) -> dict[str, str]:
        """Why each shot that was not taken is left, as far as the folders' layouts are known."""
        self.notice(self.walk())
        left = self.problems(0)
        for folder, plan in self._plans.items():
            files = {path for path in self._pending[folder] | self._examples[folder] if stamp(path)}
            with suppress(EigenshotError):
                names: Iterable[str] = (
                    plan.extended(
                        replace(listing_of(self._root, files, self._any_suffix), growing=True)
                    ).names
                    if files
                    else []
                )
                left = {
                    name: "the watch was stopped before it" for name in names if name not in self.taken
                } | left
        return left

    def _follow_the_camera(self, folder: Path, plan: Plan) -> None:
        """If the newest shots all have another shape, the layout is found anew from them."""
        newest = plan.names[-EXAMPLES:]
        if len(newest) == EXAMPLES and all(
            self._problems.get(name, (0, ""))[1].startswith("wrong shape") for name in newest
        ):
            del self._plans[folder], self._examples[folder]
            self._tried = {}

    def _plan(self, folder: Path) -> Plan | None:
        files = self._pending[folder] | self._examples.get(folder, set())
        state = {path: stamp(path) for path in files}
        if (
            self._tried.get(str(folder)) == state
            or not (listing := listing_of(self._root, files, self._any_suffix)).files
        ):
            return None
        self._tried[str(folder)], listing = state, replace(listing, growing=True)
        label = listing.name(folder) or "the folder"
        try:
            plan = self._plans[folder].extended(listing) if folder in self._plans else self._planner(listing)
        except EigenshotError as error:
            self._wait(label, str(error))
            return None
        if folder not in self._plans:
            if not self._settled(plan):
                self._wait(label, "the layout is not plain yet: wait for more shots, or pass --frames")
                return None
            self._plans[folder] = plan
            self.notes += plan.notes[:1]
        self._problems.pop(label, None)
        whole = [index for index, shot in enumerate(plan.shots) if len(shot) == len(plan.dtypes)]
        self._examples[folder] = (
            {a.path for shot in plan.shots[: whole[:EXAMPLES][-1] + 1] for a in shot.values()}
            if whole
            else files
        )
        return plan

    def _settled(self, plan: Plan) -> bool:
        """The first files of a shot must not pass for whole shots."""
        whole = [shot for shot in plan.shots if len(shot) == len(plan.dtypes)]
        if len(plan.dtypes) == 1:
            return self._told or plan.dtypes["atoms"].kind == "f" or len(whole) > 2 * MOST_FRAMES
        files = [{address.path for address in shot.values()} for shot in whole]
        named = len(plan.dtypes) > 2 and len({claimed_role(plan.listing.name(path)) for path in files[0]}) > 2
        # A file that has no dark frame yet may still get one.
        return self._told or named or (len(files[0]) == 1 and len(plan.dtypes) > 2) or len(whole) > 2

    def _read(self, plan: Plan, index: int, name: str) -> Stacks | None:
        shot: Shot = plan.shots[index]
        before = [stamp(address.path) for address in shot.values()]
        if self._tried.get(name) == before:
            return None
        self._tried[name] = before
        if (
            len(shot) == len(plan.dtypes)
            and abs(time.time() - max(each[1] for each in before if each) / 1e9) < QUIET
        ):
            time.sleep(QUIET)
        # A plan of this shot alone keeps the cost from growing with the queue, unless its file has several.
        own = plan if name.endswith("]") else replace(plan, shots=[shot])
        stacks = read_stacks(own, rows=np.array([index if own is plan else 0]))
        for parameter, column in own.in_names.items():
            if (unit := self.units.setdefault(parameter, column.unit)) != column.unit:
                stacks.parameters[parameter] *= scale_of(column.unit) / scale_of(unit)
        problem = stacks.problems[0]
        (self.queued.add if stacks.queued else self.queued.discard)(name)
        if not problem and not all(
            stacks.frames[role][0, -1].any() for role in ("atoms", "probe") if "probe" in stacks.frames
        ):
            problem = "a frame ends in zeros, so it is not written yet, or the camera failed"
        if problem or before != [stamp(address.path) for address in shot.values()]:
            self._wait(name, problem or "it is still being written")
            return None
        self._problems.pop(name, None)
        del self._tried[name]
        return stacks

    def _wait(self, name: str, problem: str) -> None:
        now = time.monotonic()
        self._problems[name] = (since := self._problems.get(name, (now, ""))[0]), problem
        if "can't be read" in problem and name not in self.queued:  # a network drive may fail once
            self._retries[name] = now + max(RETRY, now - since)
