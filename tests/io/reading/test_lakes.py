"""Tables that keep deleted rows in their files, laid out as their writers lay them out."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clustering_spark.errors import InputError
from tests.io.reading.inputs import read, save

FILES = [
    "delta/_delta_log/00000000000000000000.json",
    "delta/deletion_vector_1.bin",
    "delta/year=2024/city=Oslo/a.parquet",
    "delta/year=2024/city=Rome/a.parquet",
    "mapped/_delta_log/00000000000000000000.json",
    "mapped/Xq/a.parquet",
    "db/ice/metadata/v1.metadata.json",
    "db/ice/metadata/snap-1.avro",
    "db/ice/data/ts_day=2024-01-01/a.parquet",
    "hudi/.hoodie/hoodie.properties",
    "hudi/2024/01/a.parquet",
    "plain/metadata/notes.json",
    "plain/data/a.parquet",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("lake")
    for name in FILES:
        path = save(root / name, "{}")
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"x": [1.5]}), path)
    return root


@pytest.mark.parametrize(
    ("path", "form", "advice"),
    [
        ("delta", "parquet", "delta --format delta."),
        ("delta/year=2024", None, """delta --format delta --where '`year` = "2024"'."""),
        ("delta/year=2024/city=Oslo/a.parquet", None, '`city` = "Oslo" and `year` = "2024"'),
        ("delta/*/*/*.parquet", None, "delta --format delta."),
        ("mapped/*/*.parquet", None, "mapped --format delta."),
        ("db", None, "ice --format iceberg."),
        ("db/ice", None, "ice --format iceberg."),
        ("db/ice/data", "parquet", "ice --format iceberg."),
        ("db/ice/data/ts_day=2024-01-01", None, "ice --format iceberg."),
        ("hudi", None, "hudi --format hudi."),
    ],
)
def test_the_files_of_a_table_are_refused(spark, lake, path, form, advice):
    with pytest.raises(InputError, match="deleted or replaced") as error:
        read(spark, lake / path, format=form)
    assert advice in str(error.value)


def test_a_delta_table_goes_to_its_connector_whatever_lies_at_its_root(spark, lake):
    with pytest.raises(InputError, match=r"no data source .*: delta"):
        read(spark, lake / "delta")


def test_folders_that_only_have_the_same_names_are_read(spark, lake):
    assert read(spark, lake / "plain/data")[1] == [(1.5,)]
