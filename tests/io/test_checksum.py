from pyspark.ml.functions import array_to_vector

from clustering_spark.io.checksum import RowChecksum

ROW = {
    "a": "1",
    "b": "int(null)",
    "text": "'x'",
    "more": "'yz'",
    "list": "array(1D, null, 2D)",
    "floats": "array(float(1), float(2))",
    "nested": "array(array(1), array(2))",
    "pairs": "map('k', 1)",
    "at": "timestamp'2024-01-01 00:00:00.000001'",
}
CHANGES = [
    {"a": "int(null)", "b": "1"},
    {"text": "'xy'", "more": "'z'"},
    {"list": "array(null, 1D, 2D)"},
    {"floats": "array(float(2), float(1))"},
    {"nested": "array(array(1, 2))"},
    {"pairs": "map('k', 2)"},
    {"at": "timestamp'2024-01-01 00:00:00.000002'"},
]


def test_any_change_to_a_row_changes_the_checksum(spark):
    def rows(count, change):
        return spark.range(count).selectExpr(*(ROW | change).values()).toDF(*ROW)

    tables = [rows(2, change) for change in [{}, *CHANGES]]
    tables += [rows(4, {}), tables[0].withColumnRenamed("a", "c")]
    assert len({RowChecksum(table).compute() for table in tables}) == len(tables)


def test_a_write_gives_the_checksum_of_the_input(spark):
    rows = spark.range(100).selectExpr("id", "string(id)", "null", "array(double(id))")
    rows = rows.toDF("id", "a.b ${c}", "void", "list").withColumn("vector", array_to_vector("list"))
    checksum = RowChecksum(rows)
    written = (
        rows.repartition(3).withColumnRenamed("id", "id_input").selectExpr("*", "1 as cluster")
    )
    checksum.observe(written).write.format("noop").mode("overwrite").save()
    assert checksum.observed() == checksum.compute()
