import pytest
from trust_folder import Folder


@pytest.fixture
def folder(ninja, tmp_path):
    return Folder(ninja, tmp_path)
