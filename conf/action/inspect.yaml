type: inspect
samples: 3 # how many to show
json: false
