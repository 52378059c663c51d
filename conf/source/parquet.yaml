type: parquet
path: ???
columns: null # which to keep
fill: null # values for nulls
as_lists: null # lists of numbers to give as Python lists, not arrays
