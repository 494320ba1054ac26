"""Every job, from the bundle, on workers that have never seen the project."""

import json
import platform
import re
import subprocess
from pathlib import Path

from clustering_spark.app.main import run
from tests.cluster.runs import FITS, assert_same_run, words
from tests.cluster.standalone import clean_environment, make_python

DRIVER = Path(__file__).with_name("driver.py")


def can_import(python, module, folder):
    command = [python, "-c", f"import {module}"]
    done = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True)
    return done.returncode == 0


def test_every_job_equals_local_mode_with_all_files_given_by_uri(cluster, inputs, local, tmp_path):
    assert can_import(cluster.python, "llvmlite", tmp_path)
    assert not can_import(cluster.python, "clustering_spark", tmp_path)
    # Hadoop's mount table gives a scheme that Python cannot open, as s3:// is.
    mount = "spark.hadoop.fs.viewfs.mounttable.store.link."
    conf = {f"{mount}/inputs": inputs.as_uri(), f"{mount}/runs": tmp_path.as_uri()}
    places = "viewfs://store/inputs", "viewfs://store/runs"
    names = [*FITS, "hdbscan", "predict", "segment"]
    (tmp_path / "wrong.toml").write_text('columns = ["a", "z"]\nread_option = {token = "hunter2"}')
    wrong = ["kmeans", "--config", f"{places[1]}/wrong.toml", "--input", f"{places[0]}/rows"]
    jobs = [
        *(words(name, *places) for name in names),
        [*wrong, "--output", f"{places[1]}/wrong"],
        # Each process has its own /proc/self, as each machine has its own disk.
        [*words("kmeans", inputs, "/proc/self/cwd"), "--output-format", "csv"],
    ]
    driver = cluster.submit(json.dumps([{"words": job} for job in jobs]), script=DRIVER, conf=conf)
    said = driver.finish()
    assert re.findall(r"^status (\d)", said, re.M) == ["0"] * len(names) + ["2", "2"], said
    for name in names:
        assert_same_run(tmp_path / name, local(name))
    reason = (tmp_path / "wrong.failed.log").read_text()
    assert '"z"' in reason and "hunter2" not in reason + said
    assert "The executors cannot see" in said


def test_the_archive_serves_workers_with_no_numba_and_no_home(cluster, inputs, local, tmp_path):
    flags = ["--archive", "--machine", platform.machine()]
    assert run(["bundle", "--output", str(tmp_path), *flags]) == 0
    bare = make_python(tmp_path / "python")
    assert not can_import(bare, "numba", tmp_path) and not can_import(bare, "numpy", tmp_path)
    (tmp_path / "tmp").mkdir()
    # Not even root can make a folder in /proc.
    env = {"HOME": "/proc/none", "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    env |= {"TMPDIR": tmp_path / "tmp", "PATH": f"{bare.parent}:/usr/bin:/bin"}
    cluster.submit(
        *words("kmeans", inputs, tmp_path),
        python="./environment/bin/python",
        flags=["--archives", f"{tmp_path}/clustering_spark_env.tar.gz#environment"],
        conf={f"spark.executorEnv.{name}": value for name, value in env.items()},
    ).finish()
    assert_same_run(tmp_path / "kmeans", local("kmeans"))
    assert list(tmp_path.glob("tmp/clustering-spark-*/*")), "The workers kept no compiled code."
