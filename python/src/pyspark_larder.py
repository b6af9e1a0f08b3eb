"""Lets Spark find `format("larder")` by itself: it looks into each module whose name starts with "pyspark_"."""

from larder.spark import LarderDataSource as DefaultSource

__all__ = ["DefaultSource"]
