# The base of every config. A preset, then the user's file, then overrides go on top of it.
defaults:
  - _self_
  - source: null
  - transforms: null
  - sharding: interleaved
  - loader: default
  - action: run
  - dataset: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
split: train
cache_dir: null # else $PIPELINES_CACHE, else the user's cache folder
plugins: [] # files, folders or modules to import
transforms: {}

# A run leaves nothing in the working folder.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:PIPELINES_SWEEP_DIR}
