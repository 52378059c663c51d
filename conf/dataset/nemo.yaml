# @package _global_
# NeMo manifests: speech with its text, batched by seconds
defaults:
  - override /loader: training

source:
  type: jsonl
  path: ??? # the folder with train_manifest.json, dev_manifest.json and the like
  by_split: true # false for one manifest of any name
  columns: [audio_filepath, offset, duration, text]
  types: {offset: float64, duration: float64}
  fill: {offset: 0.0}
decode:
  audio: {from: audio_filepath, rate: 16000, offset: offset, duration: duration}
transforms:
  pad: {fields: audio}
loader:
  length_of: duration
  max_tokens: 320 # seconds in a padded batch
  max_rows: 64
