defaults:
  - npy
  - _self_

root: sample://en-hi
fields:
  source: ${...split}/source/*.pt.npy
  target: ${...split}/target/*.pt.npy
