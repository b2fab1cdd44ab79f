# The compact enhancer from scratch: the first stage of configs/train_compact.sh. Longer runs do worse on real streets.
model: new
steps: 1500
optimizer: soap
learning-rate: 1.2e-3
schedule: cosine
crop: 144
reference-dropout: 0.05
mse-weight: 5
ssim-weight: 1.3
lpips-weight: 1
validate-every: 500
validation-pairs: 12
