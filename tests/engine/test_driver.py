"""The private parts of PySpark that start and watch the driver, and doing without them."""

import threading
import time

from pyspark import java_gateway

from clustering_spark.engine.spark import driver


def test_it_waits_for_a_task_that_is_still_running(spark, tmp_path, monkeypatch):
    def task(_):
        (tmp_path / "begun").touch()
        time.sleep(0.5)
        (tmp_path / "ended").touch()

    monkeypatch.setattr(driver, "_PATIENCE_SECONDS", 60)
    job = threading.Thread(target=spark.sparkContext.parallelize([0], 1).foreach, args=[task])
    job.start()
    while job.is_alive() and not (tmp_path / "begun").exists():
        time.sleep(0.01)
    driver.wait_for_tasks(spark)
    assert (tmp_path / "ended").exists()
    job.join()


def test_without_them_spark_starts_the_public_way(spark, monkeypatch):
    monkeypatch.delattr(java_gateway, "launch_gateway")
    assert driver.start({}, lambda _: {}, is_verbose=False) is spark
    driver.wait_for_tasks(object())
