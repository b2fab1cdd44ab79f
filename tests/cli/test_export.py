from hgs_nerfstudio.raster import Settings, rasterize
from tests.support.gaussians import read_splat_ply
from tests.support.helpers import hgs, psnr, refusal


def test_export_is_in_the_datasets_frame(trained, packed, run, tmp_path):
    hgs("export", "--load-config", trained, "--output", tmp_path / "a.ply")
    camera = run.frames()[5].camera
    raster = rasterize(read_splat_ply(tmp_path / "a.ply"), camera, Settings(1, 0.2, antialiased=True))
    assert psnr(raster.rgb.clamp(0, 1), run.render(camera).rgb_raw) > 30
    assert "made from something else" in refusal("export", "--load-config", packed, "--output", tmp_path / "a.ply")
