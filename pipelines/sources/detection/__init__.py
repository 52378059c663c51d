"""Pictures with labelled boxes: the `coco` and `yolo` sources."""
