type: check
