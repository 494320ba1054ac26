import subprocess
import sys
from pathlib import Path

import pytest

from clustering_spark.app.commands import commands
from clustering_spark.app.main import run
from clustering_spark.app.options import parse, with_flags
from clustering_spark.errors import InputError

PLACES = ["--input", "in.csv", "--output", "out"]
CONF = Path(__file__).parents[2] / "conf"


def parsed(command, *flags, toml=None):
    config = ["--config", "job.toml"] if toml is not None else []
    return parse([command, *PLACES, *config, *flags], lambda _: toml)


def test_flags_override_the_file_which_overrides_defaults():
    request = parsed("kmeans", "--k", "7", toml="k = 3\nmax_iter = 9\noverwrite = true")
    assert (request.params.k, request.params.maxIter, request.params.tol) == (7, 9, 1e-4)
    assert request.options.overwrite
    assert not parsed("kmeans", "--no-overwrite", toml="overwrite = true").options.overwrite


def test_jobs_choose_what_is_not_given():
    assert [parsed(name).params.k for name in ("kmeans", "gmm", "agglomerative")] == ["auto"] * 3
    assert parsed("dbscan").params.eps == "auto"
    assert parsed("agglomerative", "--distance-threshold", "2").params.k is None


def test_a_flag_sets_aside_its_rival_in_the_file():
    params = parsed("agglomerative", "--k", "4", toml="distance_threshold = 2").params
    assert (params.k, params.distanceThreshold) == (4, None)
    assert parsed("kmeans", toml='table = "t"').options.table is None


@pytest.mark.parametrize("command", ["kmeans", "gmm", "agglomerative"])
def test_a_range_of_k(command):
    for request in (parsed(command, "--k", "3..30"), parsed(command, toml='k = " 3 .. 30"')):
        assert (request.params.k, request.params.minK, request.params.maxK) == ("auto", 3, 30)


def test_lists_and_values_that_start_with_a_minus():
    options = parsed(
        "kmeans",
        *["--na", "-200,0", "--na", "-1e9", "--na", "-", "--where", "-x > 1"],
        *["--columns", "a b, c", "--columns", "d", "--read-option", "sep=,"],
    ).options
    assert options.na == ["-200,0", "-1e9", "-"]
    assert options.where == "-x > 1"
    assert options.columns == ["a b", "c", "d"]
    assert options.source_options() == {"sep": ","}


def test_toml_as_people_write_it():
    toml = 'Max-Iter = "5"\nna = -200\nscale = " Robust"\n[read_option]\nheader = false\nsep = ","'
    request = parsed("KMeans", "--K", "2", toml=toml)
    assert (request.params.maxIter, request.params.k) == (5, 2)
    assert (request.options.na, request.options.scale) == (["-200"], "robust")
    assert request.options.source_options() == {"header": "false", "sep": ","}


def test_library_names_for_the_jobs_own_options():
    options = parsed("kmeans", "--features-col", "a,b", "--handle-invalid", "keep").options
    assert (options.columns, options.missing) == (["a,b"], "skip")


@pytest.mark.parametrize(
    ("words", "toml", "said"),
    [
        (["kmean"], None, 'Did you mean "kmeans"'),
        (["kmeans", "--max-itr", "3"], None, 'Did you mean "--max-iter"'),
        (["kmeans", "--eps", "3"], None, "belongs to dbscan"),
        (["kmeans", "--k", "0"], None, "--k must be a whole number (at least 1)"),
        (["kmeans", "--k", "9..3"], None, "--min-k (9) is above --max-k (3)"),
        (["kmeans", "--k"], None, "expected one argument"),
        (["kmeans", "--scale", "big"], None, '"standard" or "robust"'),
        (["kmeans", "--output", ""], None, "Give --output"),
        (["kmeans", "more.csv"], None, "a value without an option"),
        (["kmeans"], "max_itr = 3", 'Did you mean "max_iter"'),
        (["kmeans"], "max_iter = 2.5", "max_iter in --config must be a whole number"),
        (["kmeans"], "k = 2\nK = 3", "twice"),
        (["kmeans"], "k: 3", "not TOML"),
        (["predict"], None, "Give --model"),
        (["agglomerative", "--k", "2", "--distance-threshold", "1"], None, "--distance-threshold"),
    ],
)
def test_wrong_options_name_the_cause(words, toml, said):
    with pytest.raises(InputError) as error:
        parsed(*words, toml=toml)
    assert said in str(error.value)


@pytest.mark.parametrize(
    "flags", [["--pasword=hunter2"], ["--pasword", "hunter2"], ["--read-option", "hunter2"]]
)
def test_errors_do_not_repeat_what_may_be_a_password(flags, capsys):
    assert run(["kmeans", *PLACES, *flags]) == 2
    said = capsys.readouterr().err
    assert said.startswith("error: ") and "hunter2" not in said


def test_messages_speak_of_flags_but_leave_the_users_names():
    message = with_flags('Column "maxK" in a/maxK is odd. Raise maxK.', commands()["kmeans"])
    assert message == 'Column "maxK" in a/maxK is odd. Raise --max-k.'


@pytest.mark.parametrize("command", commands().values(), ids=commands())
def test_help_lists_every_option_that_does_something(command, capsys):
    assert run([command.name, "--help"]) == 0
    shown = capsys.readouterr().out
    hidden = {name for name, each in command.declared.items() if f"  {each.flag}" not in shown}
    ignored = {name for name, each in command.declared.items() if each.ignored}
    assert hidden - ignored <= {"featuresCol", "featuresCols", "handleInvalid"}


@pytest.mark.parametrize("name", ["kmeans", "gmm", "dbscan", "agglomerative", "predict"])
def test_the_example_files_are_valid(name):
    request = parse([name, "--config", f"{name}.toml"], lambda file: (CONF / file).read_text())
    assert request.options.output == f"runs/{name}"


def test_help_and_wrong_options_load_neither_spark_nor_numpy():
    script = (
        "import sys; from clustering_spark.app.main import run\n"
        "statuses = [run(['--help']), run(['gmm', '--help']), run(['gmm', '--k', 'x'])]\n"
        "print(statuses, [name for name in ('pyspark', 'numpy') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 2] []"


def test_without_java_one_line_says_how_to_get_it(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert run(["kmeans", *PLACES]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "Java 17" in line and "install" in line
