# Table 1, row 2: fine-tuned on curated pairs.
size: [512, 1024]
masked: false
