# Without the limits on a Gaussian's stretch and size.
pipeline.model.street.max-stretch: 0
