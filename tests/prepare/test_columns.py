import pytest

from clustering_spark.errors import InputError
from clustering_spark.io.params import ReadOptions
from clustering_spark.prepare.columns import choose_features, find_column, match_columns
from tests.io.reading.inputs import read, save

TEXT = """,CustomerID,row,zip,Annual Income,a.b,Label,w,rare,price,dirty
5,11,1,007,9001,-200,1,2,,$5,1
7,19,2,120,53,1.5,0,1,,$6,12d
9,12,3,300,777,2.5,1,1,4,$7,3
"""


@pytest.fixture(scope="module")
def data(spark, tmp_path_factory):
    return read(spark, save(tmp_path_factory.mktemp("columns") / "a.csv", TEXT))[0]


def choose(data, weight=None, encoded=(), **options):
    return choose_features(data, ReadOptions(**options), weight=weight, encoded=encoded)


def test_each_column_left_out_by_default_has_its_reason(data):
    features = choose(data, weight="w", exclude=["DIRTY"])
    assert (features.columns, features.is_vector) == (["Annual Income", "a.b"], False)
    assert features.left_out == {
        "_c0": "an identifier: it has no name",
        "CustomerID": "an identifier: by its name",
        "row": "an identifier: it counts the rows",
        "zip": "an identifier: it has leading zeros",
        "Label": "a label",
        "w": "the weight",
        "rare": "67% missing",
        "price": 'text, such as "$5"',
        "dirty": "named in --exclude",
    }


def test_a_column_with_a_stray_value_is_never_dropped_in_silence(data):
    with pytest.raises(InputError, match=r'"dirty" in .*a\.csv has the value "12d"'):
        choose(data)
    assert "dirty" not in choose(data, encoded=["dirty"]).columns


def test_named_columns_overrule_the_defaults_but_must_hold_numbers(data):
    features = choose(data, columns=["zip", " annual_income", "rare"])
    assert features.columns == ["zip", "Annual Income", "rare"]
    with pytest.raises(InputError, match=r'"price" .* has the value "\$5"'):
        choose(data, columns=["price"])
    with pytest.raises(InputError, match="no numeric column"):
        choose(data, columns=["w"], exclude=["w"])


def test_names_are_matched_loosely_or_refused_with_a_suggestion(data):
    assert match_columns(data, ["A.B"], ["PRICE"]) == {"A.B": "a.b", "PRICE": "price"}
    with pytest.raises(InputError, match='lacks "age", "height", which the model needs'):
        match_columns(data, ["age", "w", "height"])
    with pytest.raises(InputError, match=r'--weight-col names "lable".*Did you mean "Label"'):
        find_column("lable", data, "--weight-col")


def test_a_vector_column_named_features_is_the_default_and_stands_alone(spark):
    query = "select array(1.0, 2.0) Features, 3.5 x, current_date() day"
    spark.sql(query).createOrReplaceTempView("vectors")
    data, _ = read(spark, None, table="vectors")
    assert (choose(data).columns, choose(data).is_vector) == (["Features"], True)
    assert choose(data, exclude=["features"]).columns == ["x"]
    with pytest.raises(InputError, match="must be the only feature"):
        choose(data, columns=["features", "x"])
    with pytest.raises(InputError, match="holds date, not numbers"):
        choose(data, columns=["day"])


def test_a_repeated_far_off_value_is_pointed_at_until_it_is_a_marker(spark, tmp_path):
    path = save(tmp_path / "a.csv", "x;y\n" + "-200,0;1\n" * 9 + "1,5;1\n2;1\n7;1\n8;1\n")
    assert "add --na -200" in choose(read(spark, path)[0]).notes[0]
    features = choose(read(spark, path, na=["-200"])[0])
    assert (features.left_out, features.notes) == ({"x": "69% missing"}, [])
