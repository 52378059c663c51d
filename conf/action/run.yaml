type: run
epochs: 1
max_batches: null # stop after this many, over all epochs
step_time: 0.0 # seconds that an imagined training step takes
json: false
