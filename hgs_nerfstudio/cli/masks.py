from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.scene.options import SceneOptions


def masks(scene: SceneOptions, options: MaskConfig) -> None:
    """Outline what moves, and the sky, with detection and SAM 2. Training finds the masks in the cache."""
    from hgs_nerfstudio.importing.source import read_posed
    from hgs_nerfstudio.masking.grounded_sam import make_masks
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.devices import best_device
    from hgs_nerfstudio.scene.generated_masks import cached_masks

    make_masks(read_posed(scene), options, best_device())
    say(f"The masks are in {cached_masks()}. They stand in wherever the scene has none of its own.")
