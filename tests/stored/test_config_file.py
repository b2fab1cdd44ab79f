import shutil

import pytest

from hgs_nerfstudio import HgsError, Run
from tests.support.helpers import ns_train, refusal

TRAINER = "!!python/name:hgs_nerfstudio.plugin.trainer.HybridTrainer ''"


@pytest.mark.parametrize(
    "planted",
    [
        "!!python/object/apply:os.mkdir [MARK]",
        "!!python/object/apply:nerfstudio.utils.scripts.run_command [mkdir MARK]",
        "!!python/object/new:subprocess.Popen [[mkdir, MARK]]",
        "!!python/name:os.mkdir ''",
        "!!python/module:this ''",
        "!!python/object:argparse.Namespace {}",
    ],
)
def test_a_config_that_names_other_code_is_refused_and_none_of_it_runs(trained, tmp_path, planted):
    folder = shutil.copytree(trained.parent, tmp_path / "run")
    assert TRAINER in trained.read_text()
    (folder / "config.yml").write_text(
        trained.read_text().replace(TRAINER, planted.replace("MARK", str(tmp_path / "mark")))
    )
    with pytest.raises(HgsError, match=r"config\.yml"):
        Run(folder)
    if "apply" in planted:
        assert "config.yml" in refusal("--load-dir", folder, program=ns_train)
    assert not (tmp_path / "mark").exists()
