"""Dask arrays as input. Nothing imports this package until it is given one."""
