type: csv
path: ???
columns: null # which to keep
types: null # such as {id: int64}; all else is text
names: null # for a file with no header
quoting: auto # | csv | none
