"""Models named by a folder or by a Hugging Face id."""

from pathlib import Path

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import storage

# Weights and settings only: never a repository's code, nor a pickle.
SAFE_FILES = ["*.json", "*.txt", "*.safetensors"]


def model_folder(model: str, remedy: str, revision: str | None = None) -> Path:
    """The folder itself, or the download of the id."""
    if Path(model).is_dir():
        return Path(model)
    if model.count("/") != 1 or model.startswith((".", "/", "~")):
        raise HgsError(f"The model {model} is neither a folder nor a Hugging Face id. {remedy}")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, revision=revision, allow_patterns=SAFE_FILES))
    except Exception as error:  # The hub's errors share no base class.
        reason = str(error).partition("\n")[0]
        raise HgsError(
            f"{model} is not a folder, and could not be downloaded from Hugging Face ({reason}). Fetch it with "
            f"`hf download {model} --local-dir FOLDER` where there is a connection, and give that folder. {remedy}"
        ) from error


def model_digest(folder: Path) -> str:
    return storage.files_digest(sorted(path for pattern in SAFE_FILES for path in folder.rglob(pattern)))
