"""A benchmark's file from the Hugging Face hub."""

from pathlib import Path

from mad_store.generators.tasks.base import Layout
from mad_store.schemas.errors import MadError


def download(layout: Layout) -> Path:
    """The place of the file, or of the folder of several, in the hub's cache, which serves offline too."""
    if layout.hub is None:
        raise MadError(
            f'The task "{layout.name}" has no copy on the hub. Give the path of its file as the task.'
        )
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import GatedRepoError

    repo, file = layout.hub
    try:
        if "*" in file:
            return Path(snapshot_download(repo, repo_type="dataset", allow_patterns=file))
        return Path(hf_hub_download(repo, file, repo_type="dataset"))
    except GatedRepoError:
        way_out = f"Accept its terms at https://huggingface.co/datasets/{repo} and run `hf auth login`"
        cause = "the data set is gated"
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        way_out = "Check the connection"
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    raise MadError(
        f'The task "{layout.name}" could not be downloaded from {repo}: {cause}. '
        f"{way_out}, or give the path of your own copy as the task."
    )
