type: synthetic
size: 1000
delay: 0.0 # seconds a sample, like slow I/O
