type: cache
clear: false # | true | index | copies | remote | steps | samples
