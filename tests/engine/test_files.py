"""Each kind of Location, and how a fault of storage is told from other failures."""

import subprocess
import sys

import pytest
from py4j.protocol import Py4JJavaError

from clustering_spark.engine import files
from clustering_spark.engine.spark.faults import storage_fault
from clustering_spark.engine.spark.files import locate, matches_glob
from clustering_spark.errors import InputError, StorageError


@pytest.fixture(params=["local", "arrow", "hadoop"])
def root(request, tmp_path):
    if request.param == "hadoop":
        spark = request.getfixturevalue("spark")
        spark.conf.set(
            f"fs.viewfs.mounttable.{tmp_path.name.replace('_', '-')}.link./t", f"file:{tmp_path}"
        )
        return locate(spark, f"viewfs://{tmp_path.name.replace('_', '-')}/t/top")
    return files.locate("mock:///top" if request.param == "arrow" else f"file://{tmp_path}/top")


def test_files_are_written_moved_and_deleted(root):
    assert not root.exists()
    (root / "a b/100%.gz").write_bytes(b"text")
    (root / "a b").move_to(root / "c")
    assert [child.name for child in root.children()] == ["c"]
    assert (root / "c/100%.gz").read_bytes() == b"text"
    assert (root / "c").is_folder() and not (root / "c/100%.gz").is_folder()
    assert str((root / "c").parent) == str(root)
    (root / "d").make_folder()
    with pytest.raises(StorageError, match="which exists"):
        (root / "c").move_to(root / "d")
    (root / "c").delete_if_empty()
    assert (root / "c/100%.gz").exists()
    for _ in range(2):
        (root / "c").delete()
    for fetch in ((root / "c/100%.gz").read_bytes, (root / "c").children):
        with pytest.raises(FileNotFoundError):
            fetch()


def test_a_refused_request_is_a_storage_error(root):
    (root / "file").write_bytes(b"")
    for request in ((root / "file/x").make_folder, lambda: (root / "gone").move_to(root / "x")):
        with pytest.raises(StorageError) as caught:
            request()
        assert "\n" not in str(caught.value)


def test_a_failed_look_is_not_absence(spark, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    file = locate(spark, tmp_path / "loop/summary.json")
    for request in (file.exists, file.is_folder, file.read_bytes, file.children, file.delete):
        with pytest.raises(StorageError, match="symbolic links"):
            request()


def test_a_uri_without_a_connector_is_the_users_mistake(spark):
    with pytest.raises(InputError, match="connector"):
        locate(spark, "nofs://bucket/a")
    with pytest.raises(InputError, match="nofs"):
        files.locate("nofs://bucket/a")
    assert locate(spark, "in 12:00.csv").name == "in 12:00.csv"


def test_without_sparks_private_handles_local_files_are_still_reached(tmp_path):
    spark = object()
    locate(spark, tmp_path / "a").write_bytes(b"text")
    assert (tmp_path / "a").read_bytes() == b"text"
    assert matches_glob(spark, "/data/*", "/data/out")


def test_local_files_need_no_spark():
    code = "import sys, clustering_spark.engine.files; sys.exit('py4j' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_failed_write_is_a_storage_fault_and_a_damaged_file_is_not(spark, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    with pytest.raises(Exception, match="loop") as caught:
        spark.range(1).write.parquet(str(tmp_path / "loop/out"))
    assert "loop" in storage_fault(caught.value)
    (tmp_path / "a.parquet").write_bytes(b"PAR1, and no more")
    with pytest.raises(Exception, match=r"a\.parquet") as caught:
        spark.read.schema("x int").parquet(str(tmp_path / "a.parquet")).collect()
    assert storage_fault(caught.value) is None


def test_a_full_disk_is_a_storage_fault_in_any_process(spark):
    def fill(_):
        with open("/dev/full", "wb", buffering=0) as file:
            file.write(b"x")

    with pytest.raises(Exception, match="No space") as in_worker:
        spark.sparkContext.parallelize([0], 1).map(fill).collect()
    with pytest.raises(Py4JJavaError) as in_jvm:
        spark._jvm.java.io.FileOutputStream("/dev/full").write(0)
    with pytest.raises(OSError) as in_driver:
        fill(0)
    for caught in (in_worker, in_jvm, in_driver):
        assert storage_fault(caught.value).endswith("No space left on device.")
