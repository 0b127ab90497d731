"""Novel-object and COCO caption metrics, with intervals."""
