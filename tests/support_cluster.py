"""A Dask cluster of threads in this process, on 127.0.0.1."""

from distributed import LocalCluster


def local_cluster(workers, threads):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, threads_per_worker=threads, processes=False, **loopback)
