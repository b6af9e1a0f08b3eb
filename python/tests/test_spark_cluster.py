"""Jobs on a Spark cluster of two executors, all on loopback. It is slow, and so runs only with LARDER_SPARK=1."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import missing
from test_engine_reading import server

import larder

# PySpark warns of newer pandas, and leaves sockets open.
pytestmark = pytest.mark.filterwarnings("default")

ROWS = 3000
COLUMNS = [
    "concat('row', id) AS id",
    "id AS n",
    "array(id % 256, 1, 2, 255) AS image",
    "sequence(0, int(id % 5)) AS tokens",
    "concat('é', id) AS text",
]
WANT = [
    {"id": f"row{n}", "n": n, "image": [[n % 256, 1], [2, 255]], "tokens": list(range(n % 5 + 1)), "text": f"é{n}"}
    for n in range(ROWS)
]


@pytest.fixture
def cluster(engine, tmp_path, monkeypatch):
    """Give a session, and the URL of a new prefix on the S3 server."""
    try:
        import pyspark
        from pyspark.sql import SparkSession
    except ImportError:
        missing("pyspark is not installed")
    if not shutil.which("java"):
        missing("Java is not installed")
    url = f"{server('s3', monkeypatch)}/spark-{os.urandom(6).hex()}"

    # The workers write into Spark's home, so they get one of their own.
    home = tmp_path / "spark"
    home.mkdir()
    for part in "bin", "jars", "python":
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    for name, value in {
        "SPARK_HOME": home,
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": tmp_path,
        "JAVA_TOOL_OPTIONS": f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djdk.net.hosts.file={tmp_path / 'hosts'}",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": Path(larder.__file__).parents[1],
        "LARDER_CACHE_DIR": tmp_path / "cache",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.memory": "512m",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.task.maxFailures": "2",
        # A busy machine must not cost an executor, and with it an attempt.
        "spark.network.timeout": "600s",
        "spark.worker.timeout": "600",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    spark = SparkSession.builder.master("local-cluster[2,1,512]").config(map=settings).getOrCreate()
    yield spark, url
    gateway = spark.sparkContext._gateway
    spark.stop()
    gateway.shutdown()
    gateway.proc.stdin.close()  # The JVM ends with its input.
    gateway.proc.wait()


def failing(frame, attempts, log):
    """Return the same rows, of which the second task's first attempts give only half."""

    def give(batches):
        from pyspark import TaskContext

        task = TaskContext.get()
        (log / f"{task.partitionId()}-{task.attemptNumber()}").write_text(os.getcwd())
        for i, batch in enumerate(batches):
            if i == 4 and task.partitionId() == 1 and task.attemptNumber() < attempts:
                raise OSError("this task fails on purpose")
            yield batch

    log.mkdir()
    return frame.mapInArrow(give, frame.schema)


def nested_lists(value):
    return np.reshape(value["data"], value["shape"]).tolist() if "shape" in value else value


# Unlike a test that lacks something, one that was not asked for is no failure in CI.
if os.environ.get("LARDER_SPARK"):

    def test_jobs_on_two_executors(cluster, go, tmp_path):
        spark, url = cluster
        rows = spark.range(ROWS, numPartitions=4).selectExpr(*COLUMNS)
        options = {"key": "id", "fields": json.dumps({"image": ["uint8", [2, 2]]}), "level": 1, "shard_size": 10_000}
        failing(rows, 1, tmp_path / "once").write.format("larder").options(**options).mode("append").save(url)
        attempts = {path.name: path.read_text() for path in (tmp_path / "once").iterdir()}
        assert sorted(attempts) == ["0-0", "1-0", "1-1", "2-0", "3-0"]
        assert len(set(attempts.values())) == 2, "each executor has a folder of its own"

        def read_by_go():
            lines = go.larder("export", url, "-", "--to", "jsonl", "--key", "id").splitlines()
            return [json.loads(line, object_hook=nested_lists) for line in lines]

        read = spark.read.format("larder").option("key", "id").option("partitions", 4).load(url)
        assert [row.asDict() for row in read.collect()] == WANT
        assert read_by_go() == WANT
        assert spark.read.format("larder").schema("n long").load(url).groupBy().sum().first()[0] == sum(range(ROWS))

        # A job that fails changes nothing, and one may replace the dataset that it reads.
        with pytest.raises(Exception, match="on purpose"):
            failing(rows, 2, tmp_path / "twice").write.format("larder").options(**options).mode("overwrite").save(url)
        assert read_by_go() == WANT
        read.where("n < 10").write.format("larder").option("key", "id").mode("overwrite").save(url)
        assert read_by_go() == WANT[:10]
        assert larder.open(url).schema["image"].dtype == "uint8"
