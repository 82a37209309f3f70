import pytest
import yaml

from nightmesh.security.vault import Vault
from tests.deploy.cluster import control_plane


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    vault = Vault(tmp_path_factory.mktemp("secrets"))
    vault.fill()
    return vault


@pytest.fixture(scope="session")
def secrets(vault):
    return list(yaml.safe_load_all((vault.folder / "kubernetes.yaml").read_text()))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, vault):
    with control_plane(tmp_path_factory.mktemp("kubernetes"), vault.folder) as cluster:
        yield cluster
