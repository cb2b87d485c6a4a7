import pytest

import tenorite as tn


@pytest.fixture(scope="session")
def gpu():
    """For tests that need a real GPU."""
    from tenorite.runtime.driver import NoGpu

    try:
        tn.synchronize()
    except NoGpu as error:
        pytest.skip(f"no GPU: {error}".partition(";")[0])


@pytest.fixture
def device(gpu):
    """For tests that launch kernels. A failure that a test leaves behind fails that test."""
    yield
    tn.synchronize()
