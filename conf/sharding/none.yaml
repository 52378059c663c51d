defaults:
  - interleaved
  - _self_

type: none
