"""A real Kubernetes control plane. With no kubelet, a pod's command runs as a local process.

It runs inside the pod's own image if BUILT_IMAGES names it, as in BUILT_IMAGES="tools harness". That needs root, and
`make images BUILDER=buildah` first.
"""

import json
import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import yaml
from huggingface_hub.constants import HF_HOME

from nightmesh.core.settings import SERVICES
from nightmesh.testing.waiting import eventually, free_port
from tests.deploy.manifests import DEPLOY, Pod
from tests.support.helpers import program, running

# Each pod that listens gets a loopback address of its own.
HOSTS = {name: f"127.77.0.{number}" for number, name in enumerate([*SERVICES, "redis"], 1)}
ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"
CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount,garbagecollector"


class Cluster:
    def __init__(self, folder, api, authority):
        self.api = api
        self.kubeconfig = folder / "kubeconfig"
        self._folder = folder
        self._authority = authority

    def create(self, manifest, namespace=None, dry_run=False):
        group = "/api/v1" if manifest["apiVersion"] == "v1" else f"/apis/{manifest['apiVersion']}"
        resources = self.api.get(group).json()["resources"]
        resource = next(resource for resource in resources if resource["kind"] == manifest["kind"])
        if resource["namespaced"]:
            group += f"/namespaces/{namespace or manifest['metadata']['namespace']}"
        options = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self.api.post(f"{group}/{resource['name']}", json=manifest, params=options)

    def create_restricted_namespace(self, name):
        namespace = yaml.safe_load((DEPLOY / "k8s/base/namespace.yaml").read_text())
        namespace["metadata"]["name"] = name
        assert self.create(namespace).status_code in (201, 409)

    def objects(self, namespace, kind):
        found = self.api.get(f"/api/v1/namespaces/{namespace}/{kind.lower()}s").json()["items"]
        return [manifest | {"kind": kind} for manifest in found]

    def pod(self, namespace, name):
        """The newest pod that a controller has made for the workload of that name."""

        def made():
            pods = self.objects(namespace, "Pod")
            return [pod for pod in pods if pod["metadata"]["labels"]["app.kubernetes.io/name"] == name]

        newest = max(eventually(made), key=lambda pod: pod["metadata"]["creationTimestamp"])
        return self._read(namespace, newest)

    def helm(self, namespace, *arguments, check=True):
        """Runs helm, and meanwhile the pods of its hooks. Their output is added to helm's."""
        argv = [program("helm"), f"--kubeconfig={self.kubeconfig}", f"--namespace={namespace}", *arguments]
        log = self._folder / "helm.log"
        hook_output = ""
        with running(argv, log) as process:
            while process.poll() is None:
                for pod in self.objects(namespace, "Pod"):
                    if pod["spec"]["restartPolicy"] == "Never" and pod["status"]["phase"] == "Pending":
                        hook_output += self._run_to_the_end(namespace, pod)
                time.sleep(0.2)
        result = subprocess.CompletedProcess(argv, process.returncode, log.read_text() + hook_output)
        assert result.returncode == 0 or not check, result.stdout
        return result

    def _read(self, namespace, pod):
        return Pod(pod["spec"], self.objects(namespace, "ConfigMap") + self.objects(namespace, "Secret"))

    def _run_to_the_end(self, namespace, pod):
        folder = self._folder / pod["metadata"]["uid"]
        account = pod["spec"]["serviceAccountName"]
        token = self.api.post(f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", json={"spec": {}})
        (folder / ACCOUNT).mkdir(parents=True)
        (folder / ACCOUNT / "token").write_text(token.json()["status"]["token"])
        (folder / ACCOUNT / "namespace").write_text(namespace)
        (folder / ACCOUNT / "ca.crt").write_text(self._authority.read_text())
        server = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.api.base_url.port)}
        with start(self._read(namespace, pod), folder, server) as process:
            phase = "Failed" if process.wait(900) else "Succeeded"
        self.api.patch(
            f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}/status",
            json={"status": {"phase": phase}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        return (folder / "log").read_text()


def start(pod, folder, settings, host="127.0.0.1"):
    """Runs a pod's command, with `folder` for its volumes and loopback addresses for the cluster's names."""

    def local(text):
        text = re.sub(r"(?<![=\w.-])(?:tools-0\.)?(\w+)\.nightmesh\.svc", lambda found: HOSTS[found[1]], text)
        text = re.sub(r"(^|=)/(?=data|models|etc/nightmesh|var/run)", rf"\1{folder}/", text)
        return text.replace("0.0.0.0", host)

    for mount in pod.container["volumeMounts"]:
        (folder / mount["mountPath"][1:]).mkdir(parents=True, exist_ok=True)
    for path, text in pod.files().items():
        (folder / path[1:]).write_text(text)
    environment = {variable: local(value) for variable, value in pod.environment.items()} | settings
    argv = [local(argument) for argument in pod.argv]
    if argv[0] == "redis-server":
        argv += ["--bind", host]
    image_name = pod.container["image"].rpartition("/")[2].partition(":")[0]
    if image_name in os.environ.get("BUILT_IMAGES", "").split():
        return _running_in_image(pod, argv, environment, folder)
    outside = {"HOME": str(folder), "HF_HOME": HF_HOME, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return running(argv, folder / "log", env=os.environ | outside | environment, cwd=folder)


@contextmanager
def _running_in_image(pod, argv, environment, folder):
    buildah = program("buildah")
    user = "{runAsUser}:{runAsGroup}".format(**pod.spec["securityContext"])
    subprocess.run(["chown", "-R", user, folder], check=True)
    options = ["--isolation=chroot", f"--user={user}", "--cap-drop=all", f"--volume={folder}:{folder}"]
    # Model downloads go the way that they do on this machine.
    environment = environment | {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    if authorities := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--volume={authorities}:/run/authorities.crt:ro")
        environment["SSL_CERT_FILE"] = "/run/authorities.crt"
    options += [f"--env={name}={value}" for name, value in environment.items()]
    container = subprocess.check_output([buildah, "from", "--pull-never", pod.container["image"]], text=True).strip()
    try:
        with running([buildah, "run", *options, container, "--", *argv], folder / "log") as process:
            try:
                yield process
            finally:  # buildah passes no signal on
                with suppress(psutil.NoSuchProcess):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
    finally:
        subprocess.run([buildah, "rm", container], check=True, stdout=subprocess.DEVNULL)


@contextmanager
def control_plane(folder, certificates):
    """etcd, the API server, and the controllers that turn workloads into pods."""
    server = f"https://127.0.0.1:{free_port()}"
    etcd = f"http://127.0.0.1:{free_port()}"
    authority = certificates / "ca.crt"
    (folder / "tokens.csv").write_text("test,admin,admin,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": str(authority)}}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd_options = {
        "data-dir": folder / "etcd",
        "listen-peer-urls": f"http://127.0.0.1:{free_port()}",
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
    }
    server_options = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": httpx.URL(server).port,
        "tls-cert-file": certificates / "tls.crt",
        "tls-private-key-file": certificates / "tls.key",
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": certificates / "tls.crt",
        "service-account-signing-key-file": certificates / "tls.key",
        "service-cluster-ip-range": "10.96.0.0/16",
    }
    controller_options = {
        "kubeconfig": folder / "kubeconfig",
        "controllers": CONTROLLERS,
        "leader-elect": "false",
        "secure-port": 0,
    }
    api = httpx.Client(
        base_url=server,
        headers={"Authorization": "Bearer test"},
        verify=ssl.create_default_context(cafile=authority),
        timeout=60,
        trust_env=False,
    )

    def launch(name, options):
        argv = [program(name), *(f"--{option}={value}" for option, value in options.items())]
        return running(argv, folder / f"{name}.log")

    def is_ready():
        with suppress(httpx.TransportError):
            return api.get("/readyz").is_success

    with launch("etcd", etcd_options), launch("kube-apiserver", server_options) as process, api:
        eventually(lambda: process.poll() or is_ready(), 180)
        assert process.poll() is None, (folder / "kube-apiserver.log").read_text()
        with launch("kube-controller-manager", controller_options):
            eventually(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default").is_success, 180)
            yield Cluster(folder, api, authority)
