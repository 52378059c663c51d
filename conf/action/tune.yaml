type: tune
seconds: 20.0
step_time: 0.0 # seconds that your training step takes
