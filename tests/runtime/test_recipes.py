import pytest

from hgs_nerfstudio import HgsError, Offset, Rig, methods
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.runtime import recipes
from tests.support.helpers import ROOT


def test_every_recipe_loads_and_the_papers_is_the_default():

    for path in (ROOT / "configs").rglob("*.yaml"):
        recipe = recipes.read_recipe(path.stem, path.parent.name)
        if path.parent.name == "ablations":
            training.method_config(recipe.pop("method", "hybrid-gs"), recipe)
        elif path.parent.name == "rigs":
            assert Rig.read(path) != Rig()
        else:
            config = recipes.with_options(FinetuneConfig(), recipe, path.name)
            assert (config == FinetuneConfig()) == (path.stem in ("paper", "table1-masked-loss"))
    assert (FinetuneConfig.steps, FinetuneConfig.learning_rate, FinetuneConfig.size) == (40_000, 2e-5, (720, 1280))


def test_values_take_their_options_declared_types():
    options = {
        "pipeline.model.street.depth-weight": 0.1,
        "pipeline.model.street.road": "true",
        "pipeline.model.sh_degree": "2",
        "optimizers.means.optimizer.lr": "1e-3",
    }
    config = training.method_config("hybrid-gs-paper", options)
    model = config.pipeline.model
    assert (model.street.depth_weight, model.street.road, model.sh_degree) == (0.1, True, 2)
    assert config.optimizers["means"]["optimizer"].lr == 0.001
    assert methods.hybrid_gs_paper.config.pipeline.model.street.depth_weight == 0
    assert recipes.with_options(Offset(), {"pitch": -5, "height": -0.5}, "a") == Offset(pitch=-5, height=-0.5)
    assert recipes.with_options(FinetuneConfig(), {"size": [36, 64]}, "a").size == (36, 64)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"optimizer": "adam"}, "optimizer to adam, but it takes one of adamw, soap"),
        ({"steps": 1.5}, "a whole number"),
        ({"masked": 2}, "true or false"),
        ({"size": 512}, "size to 512"),
        ({"learning-rat": 1}, "no option. Is it learning-rate"),
    ],
)
def test_a_value_that_an_option_cannot_take_is_refused(options, words):
    with pytest.raises(HgsError, match=f"mine.yaml sets .*{words}"):
        recipes.with_options(FinetuneConfig(), options, "mine.yaml")
