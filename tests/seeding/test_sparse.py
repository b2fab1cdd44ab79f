from dataclasses import replace

import numpy as np
import pytest
import torch

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene import reader


def test_inverted_poses_are_named_with_the_match_count(street, tmp_path):
    from hgs_nerfstudio.seeding.config import lite_seed
    from hgs_nerfstudio.seeding.seed import sparse_cloud

    frames = [
        frame.seen_by(frame.camera.at(np.linalg.inv(frame.camera.pose))) for frame in reader.read_scene(street).train
    ]
    with pytest.raises(HgsError, match=r"[\d,]+ inlier matches.*inverted"):
        sparse_cloud(frames, replace(lite_seed(), max_features=800), torch.device("cpu"), tmp_path)
