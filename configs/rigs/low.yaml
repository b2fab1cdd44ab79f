# A pavement robot or a go-kart, as seen from a saloon's recording.
height: -0.8
pitch: 3
