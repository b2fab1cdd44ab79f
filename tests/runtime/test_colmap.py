from tests.support.helpers import call

PROGRAM = """
import hgs_nerfstudio.runtime.colmap, sys
from PIL import Image
Image.effect_noise((900, 900), 9).save(sys.argv[1])
"""


def test_pngs_can_be_written_after_pycolmap_is_loaded(tmp_path):
    call("python", "-c", PROGRAM, tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_size > 100_000
