# @package _global_
# LibriSpeech: FLAC files with their transcripts
defaults:
  - override /loader: training

source:
  type: tsv
  root: ??? # LibriSpeech, or one part such as LibriSpeech/train-clean-100
  path: "**/*.trans.txt"
  by_split: true
  delimiter: whitespace
  names: [id, text]
  max_columns: 2
decode:
  audio: {from: id, suffix: .flac, rate: 16000}
transforms:
  pad: {fields: audio}
