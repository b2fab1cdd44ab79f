# Table 1, row 1: the public weights, validated and saved as they are.
steps: 0
size: [512, 1024]
