import pytest

from toobert.labels import metrics


@pytest.fixture(scope="module")
def few_resamples():
    """For the modules that judge no interval's width."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "RESAMPLES", 40)
        yield
