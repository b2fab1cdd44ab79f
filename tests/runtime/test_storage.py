import pytest

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_text(tmp_path / "a.txt", "old")
    with pytest.raises(HgsError, match="Free some space"), storage.atomic(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_folder_has_one_owner_and_goes_again_if_nothing_came_of_it(tmp_path):
    folder = tmp_path / "a/b"
    with storage.owning(folder), pytest.raises(HgsError, match="Another process is writing"), storage.owning(folder):
        pass
    assert not list(tmp_path.iterdir())


def test_sweeping_spares_what_another_owner_is_writing(tmp_path):
    (tmp_path / f"left/{storage.PARTIAL}1").mkdir(parents=True)
    with storage.owning(tmp_path / "run"), storage.atomic(tmp_path / "run/a.txt") as draft:
        draft.write_text("whole")
        storage.sweep(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["a.txt"]
