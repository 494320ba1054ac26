import numpy as np
import pytest

from clustering_spark import InputError, KMeans, KMeansModel
from clustering_spark.engine.files import LocalLocation
from clustering_spark.errors import StorageError


def model_of(centers):
    return KMeans(initialCenters=centers, maxIter=0).fit(np.array(centers))


def test_saving_replaces_only_when_asked_and_only_once_it_has_worked(tmp_path, monkeypatch):
    path = str(tmp_path / "model")
    old, new = model_of(np.eye(2)), model_of(np.eye(3))
    old.save(path)
    with pytest.raises(InputError, match="already exists"):
        new.save(path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(new, "_state", lambda: 1 / 0)
        new.write().overwrite().save(path)
    assert KMeansModel.load(path).numFeatures == 2
    new.write().overwrite().save(path)
    assert KMeansModel.load(path).numFeatures == 3
    assert [child.name for child in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("metadata/part-00000", lambda b: b.replace(b'Version": 1', b'Version": 99'), "Upgrade"),
        ("metadata/part-00000", lambda b: b[:40], "damaged"),
        ("data/centers.parquet", lambda b: b[:-9], "damaged"),
        ("data/centers.parquet", lambda b: b.replace(b"\x80\x34\x40", b"\x80\x35\x40"), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, file, change, message):
    model_of(np.array([[20.5, 1.0]])).save(str(tmp_path / "model"))
    target = tmp_path / "model" / file
    target.write_bytes(change(target.read_bytes()))
    with pytest.raises(InputError, match=message):
        KMeansModel.load(str(tmp_path / "model"))


def test_a_model_of_another_kind_is_refused(tmp_path):
    model_of(np.eye(2)).save(str(tmp_path / "model"))
    with pytest.raises(InputError, match=r"holds a clustering_spark\.KMeansModel"):
        KMeans.load(str(tmp_path / "model"))


def test_a_failed_read_is_no_damage(tmp_path, monkeypatch):
    model_of(np.eye(2)).save(tmp_path / "model")

    def refuse(_):
        raise OSError("503 Slow Down")

    monkeypatch.setattr(LocalLocation, "_read", refuse)
    with pytest.raises(StorageError, match="503 Slow Down"):
        KMeansModel.load(tmp_path / "model")


def test_a_failed_swap_puts_the_old_model_back(tmp_path, monkeypatch):
    model_of(np.eye(2)).save(tmp_path / "model")
    move = LocalLocation._move

    def fail_for_the_new(source, target):
        if ".new-" in source.name:
            raise OSError("403")
        move(source, target)

    monkeypatch.setattr(LocalLocation, "_move", fail_for_the_new)
    with pytest.raises(StorageError):
        model_of(np.eye(3)).write().overwrite().save(tmp_path / "model")
    assert KMeansModel.load(tmp_path / "model").numFeatures == 2
    assert [child.name for child in tmp_path.iterdir()] == ["model"]


def test_the_metric_stays_that_of_the_fit(tmp_path):
    x = np.array([[1.0, 0], [9, 1], [0, 1], [1, 9]])
    model = KMeans(k=2, distanceMeasure="cosine", distanceCol="d").fit(x)
    before = model.transform(x).d.tolist()
    model.setDistanceMeasure("euclidean").save(tmp_path / "model")
    assert KMeansModel.load(tmp_path / "model").transform(x).d.tolist() == before
