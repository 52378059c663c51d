type: images
path: ???
labels: null # a table, a folder of label files, folders or none; else found
masks: null
color: rgb # | gray | rgba
