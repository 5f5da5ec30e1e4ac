from contextlib import contextmanager

import pytest

from roundel import ApiError


@contextmanager
def refused(status, code, saying=""):
    with pytest.raises(ApiError) as raised:
        yield
    assert (raised.value.status, raised.value.code) == (status, code), raised.value
    assert saying in str(raised.value)
