import subprocess
import sys

import numpy as np
import pytest

from clustering_spark.algorithms.kmeans.params import KMeansOptions
from clustering_spark.errors import InputError
from clustering_spark.stages.declare import declarations

DECLARED = declarations(KMeansOptions)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("k", np.int64(3), 3),
        ("k", " Auto", "auto"),
        ("tol", 0, 0.0),
        ("initialCenters", np.eye(2, dtype=np.float32), [[1.0, 0.0], [0.0, 1.0]]),
        ("featuresCols", ("a", "b"), ["a", "b"]),
    ],
)
def test_values_become_plain_python(name, given, expected):
    assert repr(DECLARED[name].check(given)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("k", 0),
        ("k", 2.5),
        ("k", True),
        ("k", "3"),
        ("tol", float("nan")),
        ("outlierFraction", 1),
        ("featuresCols", "ab"),
        ("initialCenters", [[float("inf")]]),
    ],
)
def test_wrong_values_are_refused_by_name(name, given):
    with pytest.raises(InputError, match=f"^{name} must be "):
        KMeansOptions(**{name: given})


def test_typed_text_is_read_and_the_message_says_what_is_allowed():
    assert DECLARED["featuresCols"].check("a, b", typed=True) == ["a", "b"]
    assert (DECLARED["maxIter"].flag, DECLARED["maxIter"].key) == ("--max-iter", "max_iter")
    with pytest.raises(InputError, match=r'--k must be a whole number \(at least 1\) or "auto"'):
        DECLARED["k"].check("many", typed=True, called="--k")


def test_importing_the_package_loads_neither_spark_nor_numpy():
    code = "import sys, clustering_spark; print({'numpy', 'pyspark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
