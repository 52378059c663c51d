type: cache
clear: false # | true | index | text | steps | samples
