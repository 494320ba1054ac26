import gzip
import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clustering_spark.errors import InputError
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import explain_failure, read_input, redact
from tests.io.reading.inputs import read, save


def written(write, content):
    write(file := io.BytesIO(), content)
    return file.getvalue()


NUMBERS = "".join(f"{x},1\n" for x in random.Random(0).sample(range(10**9), 20_000)).encode()
BAD_FILES = {
    "empty.csv": (b"", "is empty"),
    "blank.csv": (b"\n ,\n", "is empty"),
    "header.csv": (b"x,y\n", "is empty"),
    "empty.json": (b"", "is empty"),
    "empty.parquet": (b"", "is (empty|corrupt)"),
    "text.parquet": (NUMBERS, "is corrupt"),
    "text.orc": (NUMBERS, "is corrupt"),
    "plain.csv.gz": (NUMBERS, "is corrupt"),
    "cut.csv.gz": (gzip.compress(NUMBERS)[:-999], "is corrupt"),
    "book.zip": (b"PK\x03\x04", "is a zip archive or a workbook"),
    "cut.jsonl": (b'{"x": 1}\n{"x": ', "has a line that is not one JSON object"),
    "joined.jsonl": (b'{"x": 1}{"x": 2}\n', "has a line that is not one JSON object"),
    "late.jsonl": (b'{"x": 1}\n' * 9000 + b'{"t": "caf\xe9"}\n', "is not utf-8 text"),
    "zero.libsvm": (b"1 0:1 1:2\n", "is not LIBSVM"),
    "iris.arff": (b"% Iris\n\n@RELATION iris\n@data\n1,2\n", "is in Weka's ARFF format"),
    "rows.npy": (written(np.save, np.ones((2, 2))), "is in NumPy's"),
    "array": (written(np.save, np.ones((2, 2))), "is in NumPy's"),
    "map.json": (b'{\n "type": "FeatureCollection",\n "features": []}', "is in GeoJSON format"),
    "half.parquet": (
        written(lambda file, table: pq.write_table(table, file), pa.table({"x": np.ones(2, "f2")})),
        "holds float16 numbers.* float32",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_short_message(spark, tmp_path, name):
    content, message = BAD_FILES[name]
    with pytest.raises(InputError, match=f"{name} {message}") as error:
        read(spark, save(tmp_path / name, content))
    assert "\n" not in str(error.value)


def test_a_bad_path_or_option_gets_a_message(spark, tmp_path):
    def refused(message, path=tmp_path, **options):
        with pytest.raises(InputError, match=message):
            read(spark, path, **options)

    refused("holds no data file")
    refused("nothing does not exist", tmp_path / "nothing")
    refused("does not exist", tmp_path / "*.csv")
    refused("cannot reach", "nosuch://bucket/a.csv")
    refused("There is no input", None)
    save(tmp_path / "a.csv", "x\n1\n")
    refused("no data source", format="nosuch")
    refused("KEY=VALUE", readOption=["header"])
    refused("would drop rows", readOption=["Mode=DROPMALFORMED"])
    save(tmp_path / "b.json", "{}")
    refused("mixes formats")


def test_damage_that_a_later_task_meets_is_explained(spark, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"note": ["text"], "x": [1.5]}), path)
    path.write_bytes(b"PAR1" + b"\xff" * 20 + path.read_bytes()[24:])
    options = ReadOptions(input=str(path))
    data = read_input(spark, options)
    with pytest.raises(Exception) as error:
        data.df.collect()
    assert f"{path} is corrupt" in str(explain_failure(error.value, options))
    assert explain_failure(RuntimeError("a fault of the program"), options) is None


@pytest.mark.parametrize(
    "options",
    [
        {"input": "nosuch://ann:s3/cr@et@bucket/a.csv"},
        {"input": "nosuch://bucket/a.csv?sv=1&sig=s3/cr@et"},
        {"input": "nosuch://me@corp.example:s3/cr@et@bucket/a.csv"},
        {"table": "jdbc:nosuch://db/x:password=s3/cr@et;"},
        {"format": "jdbc", "readOption": ["url=jdbc:nosuch://db/x?password=s3/cr@et", "dbtable=t"]},
        {"format": "jdbc", "readOption": ["url=jdbc:nosuch:x", "driver=s3/cr@et", "pwd=s3/cr@et"]},
    ],
)
def test_secrets_stay_out_of_messages(spark, options):
    options = ReadOptions(**options)
    with pytest.raises(InputError) as error:
        read_input(spark, options)
    for text in (str(error.value), redact(repr(options), options)):
        assert "s3/cr" not in text
        assert "@et" not in text
