import numpy as np
import pandas as pd

from tests.io.reading.inputs import read


def test_lists_in_cells_become_arrays_unless_something_would_be_lost(spark, tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 1536))
    x[0, 0] = 1e-30
    whole = [str(row) for row in x.tolist()]
    frame = pd.DataFrame(
        {
            "python": [*whole[:2], None],
            "numpy": [str(np.arange(40) / 4)] * 3,
            "cut": [*whole[:2], whole[2][:999]],
            "codes": ["[1, 2]", "[3, 4]", "[007, 8]"],
            "n_tokens": [5, 9, 7],
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    data, rows = read(spark, tmp_path / "a.csv")
    python, numpy, cut, codes, _ = map(list, zip(*rows, strict=True))
    assert python == [*x[:2].tolist(), None]
    assert numpy == [[step / 4 for step in range(40)]] * 3
    assert (cut, codes) == (list(frame["cut"]), list(frame["codes"]))
    assert [info.kind for info in data.columns.values()][:4] == ["vector"] * 2 + ["text"] * 2
    assert "cut short" in data.columns["cut"].problem
    assert data.columns["codes"].problem is None
