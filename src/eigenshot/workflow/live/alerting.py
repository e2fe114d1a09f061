"""The alerts of a watch: said when a fault begins, ended when it does, and kept across restarts."""

from collections.abc import Callable, Mapping
from datetime import datetime
from threading import Lock
from typing import Any

from eigenshot.workflow.live.journal import Journal

MOST_ALERTS = 20


class Alerts:
    def __init__(self, journal: Journal, say: Callable[[str], None]) -> None:
        self._journal, self._say, self._lock = journal, say, Lock()
        self.all: list[dict[str, Any]] = journal.recall("alerts") or []

    def update(self, test: str, faults: Mapping[str, str], shots: int) -> None:
        """`faults` are all that this test finds now, by kind. Its other alerts end."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        with self._lock:
            alerts, fresh = [dict(alert) for alert in self.all], dict(faults)
            for alert in alerts:
                if alert["test"] == test and not alert["ended"]:
                    text = fresh.pop(alert["kind"], None)
                    # A lasting fault keeps the name of its first shot, which may have left the window.
                    alert |= (
                        {"ended": now}
                        if text is None
                        else {}
                        if " since " in alert["text"]
                        else {"text": text}
                    )
            for kind, text in fresh.items():
                alerts.append(
                    {"shots": shots, "text": text, "time": now, "ended": None, "test": test, "kind": kind}
                )
                self._say(text)
            if alerts != self.all:
                self.all = [
                    alert
                    for index, alert in enumerate(alerts)
                    if not alert["ended"] or index >= len(alerts) - MOST_ALERTS
                ]
                self._journal.remember("alerts", self.all)
