# The paper's Figure 3: plain splats from dense points. This is hybrid-gs-paper, at any method's size.
pipeline.model.street.road: false
pipeline.model.street.sky: false
pipeline.model.street.depth-weight: 0
pipeline.model.street.max-stretch: 0
pipeline.model.street.exposure: false
pipeline.model.rasterize-mode: classic
pipeline.model.reset-alpha-every: 30
pipeline.seed.adjust-poses: false
pipeline.refinement.rounds: 0
