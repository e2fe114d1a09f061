import re
from pathlib import Path

import matplotlib.pyplot as plt

import eigenshot as es


def test_the_readmes_code_runs(tmp_path, monkeypatch, capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    plt.close("all")
    assert "coil" in capsys.readouterr().out and es.open("out").trusted
