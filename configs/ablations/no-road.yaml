# Without the road's layer.
pipeline.model.street.road: false
