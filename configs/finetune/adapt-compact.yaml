# The shipped compact enhancer, on your own pairs.
model: compact
steps: 600
learning-rate: 5.0e-4
schedule: cosine
crop: 144
mse-weight: 4
validate-every: 200
validation-pairs: 12
