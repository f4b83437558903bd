"""Running fits on Dask workers in place of this process's threads."""
