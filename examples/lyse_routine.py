"""A single-shot routine for lyse: it plots the modes, and saves each shot's weights and phase in lyse's table."""

import lyse

import eigenshot as es

live = vars(lyse.routine_storage).setdefault("live", es.Live(window=200))
row = live.add(lyse.path)
if len(live) >= 10:
    live.analyze().plot()
    row["phase"] = live.phase().phase[-1]

run = lyse.Run(lyse.path)
run.set_group("eigenshot")
for name, value in row.items():
    if name not in live.parameters:
        run.save_result(name, value)
