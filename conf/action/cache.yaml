type: cache
clear: false # | true | index | copies | steps | samples
