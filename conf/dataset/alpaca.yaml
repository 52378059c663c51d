# @package _global_
# Alpaca and its kin: one JSON array of instructions
defaults:
  - override /loader: training

source:
  type: jsonl
  path: ??? # alpaca_data.json
  columns: [instruction, input, output]
  fill: {input: ""}
subset:
  splits: {train: 0.98, val: 0.01, test: 0.01} # the file has none of its own
