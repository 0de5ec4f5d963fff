"""`score` and `recommend` with `--scheduler`, on a Dask cluster that listens on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client

from tests.clusters import start_loopback_cluster
from tests.running import RPDLC_COMMAND
from tests.stores import FORMAT_1_REGISTRY

PART_COUNT = 12


@pytest.fixture(scope="module")
def cluster():
    with start_loopback_cluster(2) as local_cluster:
        yield local_cluster


@pytest.fixture
def job_options(cli, cluster, registry):
    model_options = ["--registry", str(registry), "--model", "v1"]
    return ["--scheduler", cluster.scheduler_address, *model_options, "-o", "out"]


@pytest.fixture
def pairs_directory(cli):
    Path("pairs").mkdir()
    node_numbers = np.random.default_rng(0).integers(545, size=(PART_COUNT, 2, 40_000))
    endpoint_ids = np.char.add("p", node_numbers.astype(str))
    for part, (sources, targets) in enumerate(endpoint_ids):
        rows = pa.table({"source": sources, "target": targets, "part": np.full(len(sources), part)})
        pq.write_table(rows, f"pairs/part.{part}.parquet")
    return "pairs"


def assert_tables_match(actual, expected):
    assert actual.drop_columns("score") == expected.drop_columns("score")
    np.testing.assert_allclose(actual["score"], expected["score"], rtol=0, atol=1e-6)


def test_output_equals_local_output_after_worker_is_killed(
    job_options, cluster, pairs_directory, model
):
    command = [*RPDLC_COMMAND, "score", pairs_directory, *job_options]
    with Client(cluster) as client, subprocess.Popen(command) as process:
        worker_pid = next(iter(client.run(os.getpid).values()))
        while not list(Path("out").glob("part-*")) and process.poll() is None:
            time.sleep(0.005)
        os.kill(worker_pid, signal.SIGKILL)
        assert len(list(Path("out").glob("part-*"))) < PART_COUNT
    assert process.returncode == 0
    assert_tables_match(pq.read_table("out"), model.score_table(pairs_directory))
    assert len(list(Path("out").iterdir())) == PART_COUNT + 2


def test_rerun_writes_only_missing_parts_and_different_job_is_refused(
    cli, job_options, pairs_directory
):
    first_run = cli("score", pairs_directory, *job_options)
    deleted_part, intact_part = Path("out/part-000003.parquet"), Path("out/part-000004.parquet")
    content, modified_time = deleted_part.read_bytes(), intact_part.stat().st_mtime_ns
    deleted_part.unlink()
    assert cli("score", pairs_directory, *job_options).stderr == first_run.stderr
    assert (deleted_part.read_bytes(), intact_part.stat().st_mtime_ns) == (content, modified_time)
    different_job = cli("score", pairs_directory, *job_options, "--hide-links")
    assert "something other than this job" in different_job.error


def test_recommendations_equal_local_ones(cli, job_options, model):
    assert cli("recommend", *job_options).status == 0
    assert_tables_match(pq.read_table("out"), model.recommend())


BLOCK_IMPORT = "import sys; sys.modules['rpdlc'] = None"
CLUSTER_SCRIPT = """
import sys
from tests.clusters import start_loopback_cluster
with start_loopback_cluster(1) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


def test_process_without_rpdlc_is_named_in_one_line(cli):
    command = [sys.executable, "-c", CLUSTER_SCRIPT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as process:
        address = process.stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        arguments = ["recommend", "--registry", FORMAT_1_REGISTRY, "--scheduler", address]
        with Client(address) as client:
            for role, run in (("worker", client.run), ("scheduler", client.run_on_scheduler)):
                run(exec, BLOCK_IMPORT, {})
                outcome = cli(*arguments, "-o", "out")
                assert outcome.stderr == outcome.error + "\n"
                assert re.search(f"Dask {role} at .* cannot import rpdlc: install", outcome.error)
    assert not Path("out").exists()
