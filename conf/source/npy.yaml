# Give `path` for one field, or `fields: {name: glob}` and `root` for several.
type: npy
unit: null # row, which is the default | file
pair_by: name # | order
