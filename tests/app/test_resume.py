"""--resume, with a driver that dies by an exception. tests/cluster kills real ones."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from clustering_spark.app import resume
from clustering_spark.app.main import run
from clustering_spark.engine import runner

# Shapeless rows, so that a fit keeps moving.
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
START = ["--initial-centers", "[[0, 0], [0.1, 0], [0, 0.1]]"]
KMEANS = ["kmeans", *START, "--tol", "0", "--max-iter", "6"]
GMM = ["gmm", "--k", "2..3", "--tol", "0", "--max-iter", "6"]


def fit(spark, folder, words, table=TABLE, dies_at=None):
    """Gives the exit status, and the iterations that were really made."""
    made = []

    def report(stage, done, *_):
        if runner._checkpoints.get() is None:  # One of the report's refits.
            return
        if done == dies_at:
            raise MemoryError
        made.append(done)

    folder.mkdir(exist_ok=True)
    table.to_parquet(folder / "in.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "report", report)
        patch.setattr(resume, "SHARE_OF_TIME", np.inf)
        paths = ["--input", str(folder / "in.parquet"), "--output", str(folder / "out")]
        return run([*words, *paths], spark), made


def summary(folder):
    return json.loads((folder / "out/summary.json").read_text())


@pytest.fixture(scope="module")
def died(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("died")
    assert fit(spark, folder, KMEANS, dies_at=3) == (1, [0, 1, 2])
    return folder


@pytest.fixture
def unfinished(died, tmp_path):
    return shutil.copytree(died, tmp_path / "copy")


def test_a_resumed_mixture_ends_where_an_unbroken_one_does(spark, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert fit(spark, whole, [*GMM, "--resume"]) == (0, list(range(7)))
    assert fit(spark, broken, GMM, dies_at=4)[0] == 1
    assert fit(spark, broken, [*GMM, "--resume"]) == (0, [4, 5, 6])
    for key in ("centers", "history", "choice", "sizes", "iterations"):
        assert summary(broken)[key] == summary(whole)[key]
    assert "Resumed after iteration 4." in summary(broken)["notes"]
    assert not list(tmp_path.glob("*/out/_*")) and not list(tmp_path.glob("*/out.failed.log"))


@pytest.mark.parametrize(
    ("words", "table", "message"),
    [
        ([*KMEANS, "--seed", "9", "--scale", "robust"], TABLE, "another --seed and --scale"),
        (KMEANS, TABLE[1:], "the input has changed"),
        (KMEANS, 2 * TABLE, "the input has changed"),
    ],
)
def test_a_change_is_refused_and_the_saved_fit_kept(
    spark, unfinished, capsys, words, table, message
):
    assert fit(spark, unfinished, [*words, "--resume"], table) == (2, [])
    assert message in capsys.readouterr().err
    assert (unfinished / "out/_resume/3/state.json").exists()


def test_neither_the_order_of_rows_nor_a_save_cut_short_matters(spark, unfinished):
    (unfinished / "out/_resume/4").mkdir()
    (unfinished / "out/_resume/4.saving").touch()
    (unfinished / "out/_resume/4/state.json").write_text('{"format_version": 1, "rel')
    assert fit(spark, unfinished, [*KMEANS, "--resume"], TABLE[::-1], dies_at=5) == (1, [3, 4])


def test_a_damaged_save_is_refused_and_a_plain_run_replaces_it(spark, unfinished, capsys):
    (unfinished / "out/_resume/3/centers.parquet").write_bytes(b"PAR1")
    assert fit(spark, unfinished, [*KMEANS, "--resume"]) == (2, [])
    assert "is damaged" in capsys.readouterr().err
    assert fit(spark, unfinished, KMEANS, dies_at=1) == (1, [0])
    assert not (unfinished / "out/_resume/3").exists()


def test_the_users_own_folders_beside_the_saves_are_kept(spark, unfinished):
    saves = unfinished / "out/_resume"
    mine = {"2024/a.txt": "mine", "4/state.json": '{"mine": 1}'}
    for name, text in mine.items():
        (saves / name).parent.mkdir()
        (saves / name).write_text(text)
    (saves / "3.saving").unlink()  # As release 0.1.0 left it.
    assert fit(spark, unfinished, [*KMEANS, "--resume"]) == (0, [3, 4, 5, 6])
    left = (file for file in saves.rglob("*") if file.is_file())
    assert {str(file.relative_to(saves)): file.read_text() for file in left} == mine


def test_a_run_of_the_same_options_and_rows_is_left_as_it_is(spark, tmp_path, capsys):
    named = TABLE.assign(name=[f"n{row}" for row in range(len(TABLE))])
    words = [*KMEANS, "--columns", "a,b", "--output-format", "csv"]
    assert fit(spark, tmp_path, words, named)[0] == 0
    written = (tmp_path / "out/summary.json").stat().st_mtime_ns
    for flags, table, status, message in [
        (["--resume"], named[::-1].reset_index(drop=True), 0, "already holds this run"),
        (["--resume", "--overwrite"], named, 0, "already holds this run"),
        ([], named, 2, "already holds a run."),
        (["--resume", "--seed", "9"], named, 2, "a run with other options"),
        # The same features and the same names, but not in the same rows.
        (["--resume"], named.assign(name=named.name[::-1].values), 2, "a run of other rows"),
    ]:
        assert fit(spark, tmp_path, [*words, *flags], table) == (status, [])
        assert message in capsys.readouterr().err
        assert (tmp_path / "out/summary.json").stat().st_mtime_ns == written
    shutil.rmtree(tmp_path / "out/assignments")
    assert fit(spark, tmp_path, [*words, "--resume"], named) == (2, [])
