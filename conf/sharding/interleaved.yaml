type: interleaved
tail: even # | pad | drop | uneven
rank: null # else the process group, else RANK and WORLD_SIZE
world_size: null
