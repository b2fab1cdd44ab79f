from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.scene.options import SceneOptions


def masks(scene: SceneOptions, options: MaskConfig) -> None:
    """Find movable objects and sky in a scene's photographs. The masks go to the cache, where training finds them."""
    from hgs_nerfstudio.masking.grounded_sam import make_masks
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.devices import best_device
    from hgs_nerfstudio.scene.generated_masks import cached_masks

    capture = scene.read()
    for frame in capture.train:
        frame.header()
    # Targets' masks serve masked scores and curation.
    make_masks([*capture.train, *(frame for frame in capture.targets if frame.path.is_file())], options, best_device())
    say(f"The masks are in {cached_masks()}. They stand in wherever the scene has none of its own.")
