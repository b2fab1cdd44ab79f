# Without copies of the roadside at the drive's ends.
pipeline.model.street.completion: false
