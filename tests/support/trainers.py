import torch

from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.stored import checkpoints


def prepared(config, street, folder, dataparser=None):
    config.pipeline.datamanager.dataparser = dataparser or StreetDataParserConfig(data=street)
    config.output_dir, config.timestamp, config.vis = folder, "run", "tensorboard"
    config.logging.local_writer.enable = False
    trainer = config.settled(named=set()).setup()
    trainer.prepare()
    return trainer


def final_gaussians(folder):
    state = torch.load(checkpoints.find_checkpoint(folder), weights_only=True)
    return state["step"], {key: value for key, value in state["pipeline"].items() if "gauss_params" in key}


def assert_same_end(first, second):
    (step, ours), (other_step, theirs) = final_gaussians(first), final_gaussians(second)
    assert step == other_step
    assert len(ours) == 6
    assert all(torch.equal(ours[key], theirs[key]) for key in ours)


def pseudo_views(folder):
    """The rounds so far, and their views."""
    stored = torch.load(checkpoints.find_checkpoint(folder))["pipeline"]["_extra_state"]["pseudo_views"]
    return stored["rounds"], len(stored["views"])
