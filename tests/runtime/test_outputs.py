"""The one rule for outputs, and that every command keeps it."""

import pytest

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.outputs import LEDGER, Outputs, one_output
from tests.support.helpers import hgs, refusal, snapshot


def test_a_file_is_ours_until_it_is_edited_and_current_until_anything_changes(tmp_path, monkeypatch):
    path = tmp_path / "a.txt"
    one_output(path, False, "first").write(path, "ours")
    assert [one_output(path, False, key).is_current(path) for key in ("first", "second", None)] == [True, False, False]
    with monkeypatch.context() as patch:
        patch.setattr(storage, "code_digest", lambda: "another version")
        assert not one_output(path, False, "first").is_current(path)
    path.write_text("edited")
    with pytest.raises(HgsError, match=r"a\.txt exists.*--overwrite"):
        one_output(path, False, "first")
    assert not one_output(path, True, "first").is_current(path)


def test_a_ledger_that_was_cut_short_or_names_files_outside_its_folder_does_no_harm(tmp_path):
    picture, depth = tmp_path / "out/picture", tmp_path / "out/depth"
    outputs = Outputs(picture.parent, {picture: "here", depth: "here"}, False)
    outputs.write(picture, "picture")
    outputs.write(depth, "depth", describes=[picture])
    (tmp_path / "depth").write_text("depth")
    ledger = picture.with_name(LEDGER)
    ledger.write_text(ledger.read_text() + ledger.read_text().replace('"depth"', '"../depth"') + '\n{"file": "dep')
    Outputs(picture.parent, {picture: "there"}, False).discard_outdated_companions()
    assert (depth.exists(), (tmp_path / "depth").exists()) == (False, True)


def command_lines(street, trained, pairs, out):
    """For each file that a command writes."""
    run, quick = ("--load-config", trained), ("--lpips", "none", "--every", 12)
    return {
        "a.png": ("check", street, "--output", out / "a.png"),
        "a.ply": ("seed", "--data", street, "--output", out / "a.ply"),
        "b.ply": ("export", *run, "--output", out / "b.ply"),
        "a.hgs": ("pack", *run, "--output", out / "a.hgs"),
        "a.json": ("score", *run, *quick, "--output", out / "a.json"),
        "b.csv": ("report", *run, *quick, "--output", out / "b.html"),
        "path.json": ("render", *run, "--output", out, "--camera-path", out / "path.json"),
        "a.jpg": ("enhance", "--input", next(street.rglob("*.jpg")), "--model", "compact", "--output", out / "a.jpg"),
        "comparison.mp4": ("demo", "--output", out),
        "results.json": ("benchmark", street, "--output", out),
        "pairs.json": ("curate", "--data", street, "--output", out),
        "weights.safetensors": ("finetune", "--model", "compact", "--pairs", pairs, "--output", out),
    }


def test_no_command_replaces_a_file_of_the_users(street, trained, pairs, tmp_path):
    for name, words in command_lines(street, trained, pairs, tmp_path).items():
        (tmp_path / name).write_text("mine")
        before = snapshot(tmp_path)
        assert f"{name} exists" in refusal(*words)
        assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["b.ply", "a.hgs", "a.json", "b.csv", "a.jpg"])
def test_a_command_may_be_run_again(name, street, trained, pairs, tmp_path):
    words = command_lines(street, trained, pairs, tmp_path)[name]
    hgs(*words)
    first = (tmp_path / name).read_bytes()
    hgs(*words)
    assert (tmp_path / name).read_bytes() == first
