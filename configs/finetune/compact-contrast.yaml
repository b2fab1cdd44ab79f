# The second stage of configs/train_compact.sh, which gives the first as --model. Real cameras are often crisper and
# harsher than the generated one, and the first stage alone trusts their frames too little.
steps: 600
optimizer: soap
learning-rate: 8.0e-4
schedule: cosine
crop: 144
reference-dropout: 0.05
max-contrast: 2.2
mse-weight: 5
ssim-weight: 1.3
lpips-weight: 1
validate-every: 300
validation-pairs: 12
