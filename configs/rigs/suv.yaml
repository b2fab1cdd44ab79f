# A sport utility vehicle, as seen from a saloon's recording.
height: 0.3
