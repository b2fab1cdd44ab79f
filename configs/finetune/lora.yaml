# The paper's recipe with adapters in place of the whole UNet, meant for a 24 GB card.
lora-rank: 16
learning-rate: 1.0e-4
