"""Where a matrix's rows come from: memory, disk or Dask. `protocol` has what each offers."""
