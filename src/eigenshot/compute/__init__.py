"""Where the blocks of an array come from, and who runs a kernel on them: memory, disk, threads, Dask or a GPU."""
