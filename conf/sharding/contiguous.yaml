defaults:
  - interleaved
  - _self_

type: contiguous
