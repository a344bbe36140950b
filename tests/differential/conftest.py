import pytest

from .models import LOADABLE, UNLOADABLE
from .pair import serve_both


@pytest.fixture(scope="package")
def pair(tmp_path_factory):
    with serve_both(tmp_path_factory.mktemp("pair"), LOADABLE | UNLOADABLE, "--exit-on-error=false") as both:
        yield both
