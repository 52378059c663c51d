type: parquet
path: ???
columns: null # which to keep
fill: null # values for nulls
