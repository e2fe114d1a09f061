import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenshot.workflow.saving.plain import json_ready, plain, toml_ready


def test_each_format_gets_the_types_that_it_has():
    value = {1: (np.int8(2), np.True_, Path("a")), "gap": np.float32("nan")}
    assert json.dumps(json_ready(value)) == '{"1": [2, true, "a"], "gap": null}'
    for ready in (plain, toml_ready):
        assert json.dumps(ready(value)) == '{"1": [2, true, "a"], "gap": NaN}'
    assert json_ready([np.eye(1), pd.DataFrame({"a": [np.nan]})]) == [[[1]], [{"a": None}]]
    assert toml_ready([np.arange(2), range(1)]) == [[0, 1], [0]]


@pytest.mark.parametrize("value", [np.eye(2), print, {"tof": None}, pd.DataFrame({"a": [1]})])
def test_a_recipe_refuses_what_it_could_not_give_back(value):
    with pytest.raises(TypeError):
        toml_ready(value)
