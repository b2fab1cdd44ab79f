# Without the loss against the depth maps.
pipeline.model.street.depth-weight: 0
