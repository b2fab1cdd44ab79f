# With the training poses exactly as given.
pipeline.seed.adjust-poses: false
