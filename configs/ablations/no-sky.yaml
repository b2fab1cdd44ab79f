# Without the sky's dome.
pipeline.model.street.sky: false
