import numpy as np

from hgs_nerfstudio import Offset, Run
from hgs_nerfstudio.survey import survey
from tests.support.helpers import SMALL_OPTIONS, flags, in_process, psnr
from tests.support.truth import TRUTH


def test_an_unfitted_street_beats_the_start_of_training_and_can_be_fitted_later(street, tmp_path, monkeypatch):
    def instant(name):
        options = SMALL_OPTIONS | {"data": street, "output-dir": tmp_path, "timestamp": name, "vis": "tensorboard"}
        in_process("ns-train", "hybrid-gs-instant", *flags(options))
        return tmp_path / "street/hybrid-gs-instant" / name

    def score(folder):
        run = Run(folder)
        cameras = [frame.camera for frame in run.moved(run.frames("train")[2:10:2], Offset(lateral=2))]
        return np.mean([psnr(run.render(camera, False).rgb, TRUTH.render(camera).rgb) for camera in cameras])

    folder = instant("ours")
    unfitted = score(folder)
    assert Run(folder).street.steps == 0
    assert len(Run(folder).street.parts) <= SMALL_OPTIONS["pipeline.model.max-gaussians"]
    monkeypatch.setattr(survey, "unfitted_layers", lambda layers, *_: layers)
    assert unfitted > score(instant("start")) + 0.5

    in_process("ns-train", "hybrid-gs-instant", "--load-dir", folder, "--max-num-iterations", 40)
    assert Run(folder).street.steps == 40
    assert score(folder) > unfitted
