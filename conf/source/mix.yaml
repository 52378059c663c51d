type: mix
sources: ??? # name -> a source's section
weights: null # name -> weight; else by size
temperature: null # instead of weights: above 1 evens the sources out
size: null # samples an epoch; else those of all sources
by: null # what the weights count: samples | tokens, under loader.pack
stages: null # later weights: [{at: DRAWS, weights: {...}}]
