"""Files whose rows stay on disk: h5ad, zarr, 10x, Matrix Market and large folders of Parquet."""
