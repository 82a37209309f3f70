import pytest
import yaml

from nightmesh.security.secrets_folder import SecretsFolder
from tests.deploy.cluster import control_plane


@pytest.fixture(scope="session")
def secrets_folder(tmp_path_factory):
    secrets_folder = SecretsFolder(tmp_path_factory.mktemp("secrets"))
    secrets_folder.fill()
    return secrets_folder


@pytest.fixture(scope="session")
def secrets(secrets_folder):
    return list(yaml.safe_load_all((secrets_folder.folder / "kubernetes.yaml").read_text()))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, secrets_folder):
    with control_plane(tmp_path_factory.mktemp("kubernetes"), secrets_folder.folder) as cluster:
        yield cluster
