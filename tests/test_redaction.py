from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clustering_spark.app.main import run
from clustering_spark.io.params import ReadOptions
from clustering_spark.redaction import Redactor

PLACES = [
    "nofs://me:{}@bucket/a.csv",
    "nofs://me@corp.example:{}@bucket/a@b.csv",
    "s3a://AKIA:12/{}@bucket/a.csv",
    "https://{}@host/a.csv",
    "abfss://box@store.example/a.csv?sv=1&sig={}&se=2",
    "jdbc:x://db/y:password={};",
    "jdbc:x://db:1433;user=me@corp;Password = {{{}}};ssl=true",
    "jdbc:x://db/y?user=me&password={}",
    "jdbc:x://db/USER=me,PASSWORD={},TMODE=ANSI",
    "jdbc:x://(host=db,password={})/y",
    "jdbc:oracle:thin:me/{}@db:1521/y",
    "host=db password={} port=1",
]


@pytest.mark.parametrize("place", PLACES)
@given(secret=st.from_regex(r"Zq[A-Za-z0-9+$!é=-]{4,20}", fullmatch=True))
def test_a_secret_is_hidden_wherever_a_message_has_it(place, secret):
    value = place.format(secret)
    hide = Redactor(["kmeans", f"--table={value}"])
    cut_short = value[: value.index(secret) + 4]
    for message in (f"No table {value}.", f"bad login '{secret}'", quote(secret), cut_short):
        assert "Zq" not in hide(message)
        assert hide(hide(message)) == hide(message)


def test_the_parts_of_a_password_that_a_uri_parser_cuts_are_hidden():
    hide = Redactor(["nofs://me:open/sesame now@bucket/a.csv"])
    assert hide("host me:open, path /sesame now@bucket") == "host me:***, path /***@bucket"


def test_a_uri_that_the_user_never_typed():
    said = "Cannot open jdbc:x://db/y?password=hunter2&ssl=1 or nofs://me:hunter2@bucket/a."
    assert Redactor()(said) == said.replace("hunter2", "***")


@pytest.mark.parametrize(
    "text",
    [
        "hdfs://node:8020/a@b.csv",
        "hdfs://[::1]:8020/a@b.csv",
        "abfss://box@store.example/date_key=2024/passenger_count=2/a 12:00.csv",
        "jdbc:x://db:1433;user=me@corp",
        "key = 5 and author='Ann'",
    ],
)
def test_what_is_no_secret_is_left(text):
    assert Redactor([text])(text) == text


def test_read_options_are_hidden_unless_known_to_be_plain():
    pairs = ["sep=;", "snapshot-id=8744736658442914487", "password=a1", "unknownOption=z"]
    hide = Redactor().learn_options(ReadOptions(readOption=pairs))
    assert [hide(pair) for pair in pairs] == [*pairs[:2], "password=***", "unknownOption=***"]
    assert hide("data1 a1 z") == "data1 *** z"


@pytest.mark.parametrize(
    "words",
    [
        "kmeans --input URI --output OUT",
        "kmeans --table jdbc:x://db/y:password=hunter2; --output OUT",
        "kmeans --input a.csv --output URI",
        "kmeans --input a.csv --output OUT --init-from URI",
        "kmeans --input a.csv --output OUT --k URI",
        "kmeans --input a.csv --output OUT --overwrite=URI",
        "kmeans --config URI",
        "kmeans --config TOML",
        "predict --input a.csv --output OUT --model URI",
        "segment --input a.csv --output OUT --items URI",
    ],
)
def test_no_option_of_a_job_gives_a_password_away(spark, tmp_path, capfd, words):
    uri, toml = "nofs://me@corp.example:hunter2@bucket/a.csv", tmp_path / "job.toml"
    toml.write_text(f'input = "{uri}"\noutput = "{tmp_path}/out"')
    for name, value in {"URI": uri, "OUT": tmp_path / "out", "TOML": toml}.items():
        words = words.replace(name, str(value))
    assert run(words.split(), spark) == 2
    said = capfd.readouterr().err + "".join(log.read_text() for log in tmp_path.glob("*.log"))
    assert "***" in said and "hunter2" not in said
