"""A request that storage fails is never taken for a fault of the input."""

import gzip
import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clustering_spark.engine.spark.faults import storage_fault
from clustering_spark.errors import InputError, StorageError
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import explain_failure, read_input
from tests.io.reading.inputs import read, save
from tests.webhdfs import serving


@pytest.fixture
def server(tmp_path):
    save(tmp_path / "a.csv.gz", gzip.compress(b"x\n1.5\n"))
    pq.write_table(pa.table({"x": [1.5]}), save(tmp_path / "t/year=2024/a.parquet", b""))
    with serving(tmp_path) as server:
        yield server


@pytest.mark.parametrize(("name", "status"), [("a.csv.gz", 403), ("t/year=2024", 503)])
def test_storage_fails_from_each_request_on(spark, server, name, status):
    for first_failed in itertools.count():
        requests = itertools.count()
        server.fault = lambda *_: status if next(requests) >= first_failed else None  # noqa: B023
        try:
            rows = read(spark, f"{server.uri}/{name}")[1]
            break
        except StorageError as error:
            assert str(status) in str(error) and name in str(error) and "\n" not in str(error)
        except Exception as error:  # From collecting the rows, as a job's later task would.
            explained = explain_failure(error, ReadOptions(input=name))
            # Spark 3.5 does not say which file it was reading, so the job gives the cause alone.
            assert not isinstance(explained, InputError)
            assert str(status) in str(explained or storage_fault(error))
    assert first_failed > 4 and rows == [(1.5,)]


def test_access_to_the_input_alone_is_enough(spark, server):
    server.fault = lambda _, name: None if name.startswith("t/year=2024") else 403
    data = read_input(spark, ReadOptions(input=f"{server.uri}/t/year=2024"))
    assert data.rows == 1
    assert "/t is denied, so it is not known whether" in data.notes[0]
