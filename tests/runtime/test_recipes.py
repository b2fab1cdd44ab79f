from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.runtime import recipes
from tests.support.helpers import ROOT


def test_every_recipe_loads_and_the_papers_is_the_default():
    from hgs_nerfstudio import Offset
    from hgs_nerfstudio.batch import training

    for path in (ROOT / "configs").rglob("*.yaml"):
        recipe = recipes.read_recipe(path.stem, path.parent.name)
        if path.parent.name == "ablations":
            training.method_config(recipe.pop("method", "hybrid-gs"), recipe)
        else:
            config = {"finetune": FinetuneConfig, "rigs": Offset}[path.parent.name]()
            recipes.apply_options(config, recipe, path.name)
            assert (config == FinetuneConfig()) == (path.stem in ("paper", "table1-masked-loss"))
    assert (FinetuneConfig.steps, FinetuneConfig.learning_rate, FinetuneConfig.size) == (40_000, 2e-5, (720, 1280))
