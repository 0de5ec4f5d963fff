"""The public Python API. The command line and Dask jobs call it too."""
