defaults:
  - interleaved
  - _self_

type: files
