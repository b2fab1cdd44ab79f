# Without the pooled shape of kerbs and hedges.
pipeline.model.street.verges: false
