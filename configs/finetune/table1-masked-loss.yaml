# Table 1, row 4: the same with moving objects masked.
size: [720, 1280]
masked: true
