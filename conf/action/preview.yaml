type: preview
epoch: null # else the step counts from the start of training
step: 0
out: null # a .png, .html or .pt file
