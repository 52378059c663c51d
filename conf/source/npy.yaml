# Give `path` for one field, or `fields: {name: glob}` and `root` for several.
type: npy
unit: row # | file
pair_by: name # | order
