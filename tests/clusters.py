"""A real Dask cluster that listens on loopback only."""

from distributed import LocalCluster


def start_loopback_cluster(worker_count: int) -> LocalCluster:
    """Start a cluster of `worker_count` single-threaded workers, without a dashboard."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
