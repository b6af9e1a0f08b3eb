"""A PySpark data source, which needs the extra `larder[spark]` on the driver and on every executor.

    df.write.format("larder").option("key", "id").mode("append").save("s3://bucket/train")
    labels = spark.read.format("larder").option("columns", "label").load("s3://bucket/train")

Spark finds the source by itself where the package is installed, and otherwise after
`spark.dataSource.register(larder.spark.LarderDataSource)`.
"""

try:
    from larder.spark._source import LarderDataSource
except ModuleNotFoundError as error:
    raise ImportError(f'larder.spark needs {error.name}; install Larder with the extra "spark"') from error

__all__ = ["LarderDataSource"]
