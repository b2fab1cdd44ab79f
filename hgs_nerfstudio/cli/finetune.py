import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.runtime import recipes


def command_for(arguments: Sequence[str]) -> Callable[..., None]:
    """The command, whose defaults are those of the recipe that the arguments name."""
    parser, defaults = argparse.ArgumentParser(add_help=False, allow_abbrev=False), FinetuneConfig()
    parser.add_argument("--recipe")
    if name := parser.parse_known_args(arguments)[0].recipe:
        defaults = recipes.with_options(defaults, recipes.read_recipe(name, "finetune"), name)

    def finetune(
        pairs: tuple[Path, ...],
        output: Path,
        options: FinetuneConfig = defaults,
        weights: tuple[float, ...] = (),
        recipe: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Train an enhancer on curated pairs. For many GPUs or machines: accelerate launch --no_python hgs finetune.

        Args:
            pairs: Outputs of hgs curate, or pair lists in Difix's format.
            output: The enhancer's folder. Running again continues.
            weights: How often to draw from each list. By default in proportion to their sizes.
            recipe: Defaults for the other options: a YAML file, or a name from configs/finetune such as compact.
            overwrite: Replace an enhancer that is there already.
        """
        from hgs_nerfstudio.finetuning.loop import Finetuning

        Finetuning(pairs, weights, output, options, overwrite).run()

    return finetune
