batch_size: 32 # per rank
shuffle: false # | true | auto (only when split is train)
drop_last: false # true means sharding.tail: drop
workers: auto # the most that may run; 0 runs inline
mode: auto # | thread | process | ray
on_error: raise # | skip
with_index: false # adds `_index`, each sample's number in its source
