import pytest

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_text(tmp_path / "a.txt", "old")
    with pytest.raises(HgsError, match="Free some space"), storage.atomic(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]
