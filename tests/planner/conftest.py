from importlib.util import find_spec

import pytest

if find_spec("torch") is None:
    collect_ignore_glob = ["*.py"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.compiler.reset()
    yield
    torch.set_num_threads(threads)
