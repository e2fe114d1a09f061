"""A single-shot routine for lyse: it plots the modes, and saves each shot's measures, weights and phase in lyse's table."""

from contextlib import suppress

import lyse

import eigenshot as es

if not hasattr(lyse.routine_storage, "live"):
    lyse.routine_storage.live = es.Live(window=200)
live = lyse.routine_storage.live

run = lyse.Run(lyse.path)
row = live.add(lyse.path)
with suppress(es.EigenshotError):  # too few good shots so far. Any exception would halt lyse's queue
    live.analyze().plot()
    row["phase"] = live.phase().phase[-1]

run.set_group("eigenshot")
for name in row.keys() - run.get_globals().keys() - {"run time"}:
    run.save_result(name, row[name])
