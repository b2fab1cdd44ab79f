# Without learnt gains and shading.
pipeline.model.street.exposure: false
