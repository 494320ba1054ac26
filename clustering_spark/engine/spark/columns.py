"""Find the features and weights in a DataFrame, before any job runs."""

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.errors import InputError, suggest
from clustering_spark.stages.params import FeatureOptions

_NUMERIC = (T.NumericType, T.BooleanType)


def require_classic(frame: DataFrame) -> None:
    if ".connect." in type(frame).__module__:
        raise InputError(
            "Spark Connect has no RDDs or broadcasts, which clustering-spark needs. "
            "Run with spark-submit, or in a classic SparkSession."
        )
    if not isinstance(frame, DataFrame):
        raise InputError("The data is not a Spark DataFrame. Make one with spark.createDataFrame.")


def quoted(name: str) -> str:
    """SQL that refers to a column, whatever its name holds. Name results with `toDF`, not `as`."""
    # Spark substitutes ${...} before it parses, even inside backticks.
    return f"identifier({text_literal(backticked(name))})" if "${" in name else backticked(name)


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def text_literal(text: str) -> str:
    """In hexadecimal, which no setting of the parser reads as anything else."""
    return f"string(X'{text.encode().hex()}')"


def column(name: str) -> Column:
    """The column of exactly this name, which may hold dots and backticks."""
    return F.col(backticked(name))


def find_column(frame: DataFrame, name: str) -> tuple[Column, T.DataType]:
    """A column and its type, by its exact name or else as Spark would resolve it."""
    found = [field for field in frame.schema if field.name == name] or [
        field for field in frame.schema if field.name.casefold() == name.casefold()
    ]
    if len(found) > 1:
        raise InputError(f'The data has {len(found)} columns named "{name}". Rename all but one.')
    if found:
        return column(found[0].name), found[0].dataType
    if "." in name and name.split(".")[0] in frame.columns:
        return F.col(name), frame.select(name).schema[0].dataType
    raise InputError(
        f'The data has no column "{name}".{suggest(name, frame.columns)} '
        f"Its columns are {', '.join(frame.columns[:30])}."
    )


def numeric_column(frame: DataFrame, name: str) -> Column:
    found, kind = find_column(frame, name)
    if not isinstance(kind, _NUMERIC):
        raise InputError(
            f'Column "{name}" holds {kind.simpleString()}, not numbers. Cast it or leave it out.'
        )
    return found.cast("double")


def feature_names(options: FeatureOptions) -> tuple[str, ...]:
    return tuple(options.featuresCols or [options.featuresCol])


def features_column(frame: DataFrame, options: FeatureOptions) -> Column:
    """The features as one column in a form that `local.decode` reads."""
    require_classic(frame)
    if options.featuresCols:
        return F.array(*(numeric_column(frame, name) for name in options.featuresCols))
    try:
        found, kind = find_column(frame, options.featuresCol)
    except InputError as error:
        raise InputError(f"{error} For separate numeric columns, set featuresCols.") from None
    if isinstance(kind, VectorUDT):
        return _with_indices(F.unwrap_udt(found))
    if kind.simpleString() == VectorUDT.sqlType().simpleString():
        return _with_indices(found)  # An earlier stage unwrapped it, and cannot wrap it again.
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, _NUMERIC):
        is_float = isinstance(kind.elementType, T.FloatType | T.DoubleType)
        return found if is_float else found.cast("array<double>")
    raise InputError(
        f'Column "{options.featuresCol}" holds {kind.simpleString()}, not vectors or arrays of '
        "numbers. For separate numeric columns, set featuresCols."
    )


def _with_indices(vector: Column) -> Column:
    """A dense vector's are null, and Spark 4 takes quadratic time to send a run of null lists."""
    return vector.withField("indices", F.coalesce(vector["indices"], F.array().cast("array<int>")))
