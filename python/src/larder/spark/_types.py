"""Which Spark column stands for which field."""

from typing import Any

from pyspark.sql import types

from larder._schema import OPEN, VARIABLE, Field

# The entry in a column's metadata that keeps the stored type, which Spark's own cannot express.
_METADATA = "larder"

# The stored type of each of Spark's.
_DTYPES = {
    types.BooleanType(): "bool",
    types.ByteType(): "int8",
    types.ShortType(): "int16",
    types.IntegerType(): "int32",
    types.LongType(): "int64",
    types.FloatType(): "float32",
    types.DoubleType(): "float64",
    types.StringType(): "string",
    types.BinaryType(): "bytes",
}

# The narrowest of Spark's types that holds each stored one.
_SPARK_TYPES = {dtype: spark for spark, dtype in _DTYPES.items()} | {
    "uint8": types.ShortType(),
    "uint16": types.IntegerType(),
    "uint32": types.LongType(),
    "uint64": types.DecimalType(20, 0),
    "float16": types.FloatType(),
    "bfloat16": types.FloatType(),
}


def column_of(field: Field) -> Any:
    """Return the column that a field is read as: arrays within arrays, one level for each axis."""
    if field.dtype == OPEN:
        raise TypeError(f"field {field.name!r} has no one type, which a column needs; name the others in columns")
    spark_type = _SPARK_TYPES[field.dtype]
    for _ in field.shape:
        spark_type = types.ArrayType(spark_type)
    metadata = {_METADATA: {"dtype": field.dtype, "shape": list(field.shape)}}
    return types.StructField(field.name, spark_type, metadata=metadata)


def field_of(column: Any, wanted: Field | None) -> Field:
    """Return the field that a column is stored as, which is the wanted one if there is one."""
    element, rank = _element(column.dataType)
    if wanted is None and (kept := column.metadata.get(_METADATA)):
        original = Field(column.name, kept["dtype"], tuple(kept["shape"]))
        if _element(column_of(original).dataType) == (element, rank):  # Else it has been cast since.
            return original
    if isinstance(element, types.StringType):
        element = types.StringType()  # Without its collation.
    whole_numbers = wanted is not None and isinstance(element, types.DecimalType) and element.scale == 0
    if not (dtype := "uint64" if whole_numbers else _DTYPES.get(element)):
        raise TypeError(
            f"column {column.name!r} is {column.dataType.simpleString()}, and Larder stores numbers, bools, strings, "
            "binary and arrays of those; convert it, as with cast, unix_micros, vector_to_array or select('struct.*')"
        )
    if wanted is None:
        return Field(column.name, dtype, (-1,) * rank)

    # A flat array may fill a shape whose lengths are all fixed.
    shaped = rank == len(wanted.shape) or (rank == 1 and len(wanted.shape) > 1 and -1 not in wanted.shape)
    if not shaped or wanted.dtype == OPEN or (dtype != wanted.dtype and {dtype, wanted.dtype} & set(VARIABLE)):
        raise TypeError(
            f"column {column.name!r} is {column.dataType.simpleString()}, which cannot be stored as {wanted}"
        )
    return wanted


def _element(spark_type: Any) -> tuple[Any, int]:
    """Return what is inside all of a type's arrays, and how many of those there are."""
    rank = 0
    while isinstance(spark_type, types.ArrayType):
        spark_type = spark_type.elementType
        rank += 1
    return spark_type, rank
