# For a stream that gives each rank its own samples.
defaults:
  - interleaved
  - _self_

type: self
