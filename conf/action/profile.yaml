type: profile
out: null # an .html file; a Chrome trace goes beside it
step_time: 0.0 # seconds that your training step takes
max_batches: 200
seconds: 10.0 # or until then
