defaults:
  - tsv
  - _self_

path: sample://translation
names: [source, target, ...] # no header, and any further columns
columns: [source, target]
