type: hdf5
path: ???
columns: null # which datasets to read
