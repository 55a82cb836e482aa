"""Where work runs: threads, Dask workers and GPUs."""
