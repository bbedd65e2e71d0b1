"""An archive with a native dependency, shipped by Spark to executors whose Python has only pyspark."""

import json

import pytest
from support.factories import make_project, write_files
from support.prerequisites import require_program
from support.processes import run, run_uv

pytestmark = pytest.mark.spark

PACKAGE = """
import importlib.resources, os, sys
import numpy

def measure(size):
    unit = importlib.resources.files("sums").joinpath("unit.txt").read_text()
    archive = next(os.path.abspath(entry) for entry in sys.path if entry.endswith("sums.zip"))
    return f"{numpy.trace(numpy.eye(size) @ numpy.eye(size)):g} {unit}", archive
"""
JOB = """
import json
from pyspark import SparkContext
import sums

with SparkContext() as context:
    print("RESULT", json.dumps(context.parallelize(range(4), 4).map(sums.measure).collect()))
"""
LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.master.rest.enabled": "false",
    "spark.executor.memory": "512m",
}


def test_executors_run_job_from_their_archive_copy(host):
    java = require_program("java")
    files = {"src/sums/__init__.py": PACKAGE, "src/sums/unit.txt": "m"}
    project = make_project(host.directory / "sums", files, name="sums", dependencies=["numpy"], scripts={})
    # Spark puts only .zip, .egg and .jar files on an executor's path.
    archive = host.build(project, "--main", "sums:measure", name="sums.zip")
    run(host.python, "-m", "venv", "--without-pip", host.directory / "venv")
    python = host.directory / "venv" / "bin" / "python"
    run_uv("pip", "install", "--python", python, "pyspark>=4,<5")
    (home,) = host.directory.glob("venv/lib/*/site-packages/pyspark")
    (library,) = home.glob("jars/spark-core_*.jar")
    env = {
        **host.env,
        "PATH": f"{python.parent}:{java.rpartition('/')[0]}:{host.env['PATH']}",
        "PYSPARK_PYTHON": python,
        "SPARK_HOME": home,
        "SPARK_SCALA_VERSION": library.name.split("_")[1].partition("-")[0],
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "SPARK_LOCAL_DIRS": host.temp_directory,
    }
    write_files(host.work_directory, {"job.py": JOB})
    settings = [argument for name, value in LOOPBACK.items() for argument in ("--conf", f"{name}={value}")]
    command = [home / "bin" / "spark-submit", "--master", "local-cluster[2,1,512]", *settings]
    stdout = run(*command, "--py-files", archive, "job.py", env=env, cwd=host.work_directory, timeout=300).stdout
    results = json.loads(stdout.partition("RESULT")[2].splitlines()[0])
    assert [result for result, _ in results] == ["0 m", "1 m", "2 m", "3 m"]
    assert all(archive_path.startswith(str(home / "work")) for _, archive_path in results), results
