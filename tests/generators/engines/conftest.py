import pytest

from tests.generators.engines import gguf_servers
from tests.generators.engines.helpers import opinionated_model
from tests.servers import vllm_serve


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return str(opinionated_model(tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="session")
def served(model):
    """The URL of `vllm serve`, with a window of 2,048 tokens."""
    with vllm_serve(model, context=2048) as url:
        yield url


@pytest.fixture(scope="session")
def gguf_file(model, tmp_path_factory):
    return gguf_servers.convert(model, tmp_path_factory.mktemp("gguf") / "small.gguf")


@pytest.fixture(scope="session")
def llama_cpp(gguf_file):
    with gguf_servers.llama_server(gguf_file, "small", context=2048) as url:
        yield url


@pytest.fixture(scope="session")
def ollama(gguf_file, tmp_path_factory):
    with gguf_servers.ollama(gguf_file, "small", tmp_path_factory.mktemp("ollama"), context=2048) as url:
        yield url
