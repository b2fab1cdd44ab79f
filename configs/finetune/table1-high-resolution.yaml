# Table 1, row 3: the same at high resolution.
size: [720, 1280]
masked: false
