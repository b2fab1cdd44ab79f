# Without pseudo views.
pipeline.refinement.rounds: 0
