defaults:
  - tsv
  - _self_

path: sample://wiki-passages
