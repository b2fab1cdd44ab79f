import os
import shutil
from contextlib import nullcontext

import pytest
from hypothesis import settings

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.finetuning.pairs import pair_list, write_pairs
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import jobs
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.synthetic.capture import ensure_capture
from tests.support import datasets
from tests.support.drive import drive
from tests.support.helpers import SMALL_STREET, small_config
from tests.support.pretend_gpu import pretend_gpu
from tests.support.real_gpu import CUDA, hide_card, real_gpu
from tests.support.tiny_difix import write_tiny_difix

pytest_plugins = ["tests.support.browser", "tests.support.cluster", "tests.support.tiny_detector"]
GPUS = {"pretend": pretend_gpu, "cuda": real_gpu}

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """The workers inherit this. Each has one core, so a thread that waits must not spin on the other's."""
    os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_no_card(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HGS_CACHE", str(tmp_path_factory.mktemp("cache")))
        hide_card(patch)
        yield


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A small three-lane street in Para-Lane's layout. Tests must not change it."""
    folder = tmp_path_factory.mktemp("streets") / "street"
    ensure_capture(SMALL_STREET, folder)
    return folder


@pytest.fixture
def street_copy(street, tmp_path):
    return shutil.copytree(street, tmp_path / "street")


@pytest.fixture(scope="session")
def difix_folder(tmp_path_factory):
    return write_tiny_difix(tmp_path_factory.mktemp("difix"))


@pytest.fixture(scope="session")
def trained(street, tmp_path_factory):
    """The config.yml of a short hybrid-gs-lite run on the street's first lane."""
    return training.train(
        small_config(300, pipeline__refinement__rounds=1),
        SceneOptions(street),
        tmp_path_factory.mktemp("runs") / "street",
    )


@pytest.fixture(scope="session")
def run(trained):
    return Run(trained)


@pytest.fixture(scope="session")
def pairs(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    entries = list(write_pairs(run.street, folder, "street", every=3).items())
    (folder / "pairs.json").write_text(pair_list(dict(entries[::2]), dict(entries[1::2])))
    return folder


@pytest.fixture(scope="session")
def packed(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "street.hgs"
    run.pack(path)
    return path


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """For tests of what jobs do. A process of its own would cost each one nerfstudio's imports again."""
    monkeypatch.setattr(jobs, "_in_own_process", jobs._execute)


@pytest.fixture
def fresh_accelerator():
    """accelerate allows one precision a process."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(params=["pretend", CUDA])
def card(request):
    """Inside `with card():` there is a GPU."""
    return GPUS[request.param]


@pytest.fixture(params=["cpu", "pretend", CUDA])
def device(request):
    with GPUS.get(request.param, nullcontext)():
        yield "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """A short run on a generated drive with tracks and lidar, in which a van keeps ahead in the next lane."""
    folder = tmp_path_factory.mktemp("busy")
    scene = SceneOptions(datasets.kitti_raw(folder / "drive", drive()), train=("image_02",), target=("image_03",))
    return Run(training.train(small_config(200, pipeline__model__street__traffic=True), scene, folder / "runs"))
