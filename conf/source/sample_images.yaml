defaults:
  - images
  - _self_

path: sample://images
