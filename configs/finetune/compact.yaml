# The compact enhancer from scratch. configs/train_compact.sh makes its pairs.
model: new
steps: 5000
learning-rate: 1.2e-3
schedule: cosine
crop: 144
reference-dropout: 0.1
mse-weight: 4
ssim-weight: 1
lpips-weight: 1
validate-every: 1000
validation-pairs: 12
