import pytest

pytest.register_assert_rewrite("torch_loops")


@pytest.fixture(autouse=True)
def fresh_start():
    torch = pytest.importorskip("torch")
    from striate.interop.torch.backend import splitting

    torch.compiler.reset()
    splitting._warned.clear()
    torch.manual_seed(0)
