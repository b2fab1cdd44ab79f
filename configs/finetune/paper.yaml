# The paper's recipe, which is also the last row of its Table 1.
model: nvidia/difix_ref
steps: 40000
learning-rate: 2.0e-5
schedule: constant
size: [720, 1280]
masked: true
