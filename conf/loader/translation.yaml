defaults:
  - training
  - _self_

max_tokens: 4096
length_of: [source, target]
