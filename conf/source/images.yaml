type: images
path: ???
labels: null # a table or a folder of label files; else found beside images/, else class folders
masks: null
color: rgb # | gray | rgba
