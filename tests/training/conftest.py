import pytest

import linserve


@pytest.fixture
def train(tmp_path):
    """Trains into a temporary store."""
    return lambda data=None, **options: linserve.train(data, store=tmp_path / "store", **options)
