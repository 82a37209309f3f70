import pytest
import yaml

from nightmesh.security.vault import Vault


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    (filled := Vault(tmp_path_factory.mktemp("secrets"))).fill()
    return filled


@pytest.fixture(scope="session")
def secrets(vault):
    return list(yaml.safe_load_all((vault.folder / "kubernetes.yaml").read_text()))
