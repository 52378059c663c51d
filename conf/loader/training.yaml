defaults:
  - default
  - _self_

shuffle: auto
