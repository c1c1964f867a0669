"""Runs workers on a Dask cluster. Nothing imports Dask until a run asks for one."""
