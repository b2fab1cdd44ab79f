# An empty street: what moves is masked, and not put back.
pipeline.model.street.traffic: false
