# A truck, as seen from a saloon's recording.
pitch: -5
height: 1
forward: 1
