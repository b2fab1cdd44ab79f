# The paper's Figure 3: plain splats from triangulated points.
pipeline.seed.points: sparse
pipeline.model.street.road: false
pipeline.model.street.sky: false
pipeline.model.street.depth-weight: 0
pipeline.model.street.max-stretch: 0
pipeline.model.street.exposure: false
pipeline.model.rasterize-mode: classic
pipeline.model.reset-alpha-every: 30
pipeline.seed.adjust-poses: false
pipeline.refinement.rounds: 0
