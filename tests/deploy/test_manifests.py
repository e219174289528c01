"""The manifests against a real API server, and against each other. No pod runs."""

import secrets
import shutil
from contextlib import ExitStack

import pytest
import yaml

from linserve.server.jobs.supervisor import GRACE, WIND_DOWN
from linserve.server.processes.master import FINISH
from linserve.server.settings import read_settings
from linserve.version import __version__
from tests.deploy.tools import (
    BARE,
    DEPLOY,
    manifest,
    manifests,
    retraining_job,
    run,
    running,
    server_pod,
    tool,
    variables,
)
from tests.support.certificates import certificate
from tests.support.minio import free_port
from tests.support.server import Server, eventually

pytestmark = pytest.mark.external

OVERLAYS = ("base", "production")


@pytest.fixture
def kubectl(tmp_path):
    """Runs kubectl against an empty API server that listens and advertises on loopback alone."""
    token, port, key = secrets.token_hex(), free_port(), tmp_path / "accounts.key"
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (tmp_path / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    run([tool("openssl"), "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key])
    servers = {
        "etcd": {
            "data-dir": tmp_path / "etcd",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "cert-dir": tmp_path,
            "token-auth-file": tmp_path / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-issuer": f"https://127.0.0.1:{port}",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        },
    }
    client = [tool("kubectl"), f"--server=https://127.0.0.1:{port}", f"--token={token}", "--warnings-as-errors"]
    client.append(f"--certificate-authority={tmp_path / 'apiserver.crt'}")

    def kubectl(*arguments, objects=(), check=True):
        return run([*client, *arguments], check, input=yaml.dump_all(objects), env=BARE | {"HOME": str(tmp_path)})

    with ExitStack() as stack:
        for name, flags in servers.items():
            command = [tool(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            stack.enter_context(running(command, tmp_path / f"{name}.log"))
        eventually(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, 240, pause=1)
        yield kubectl


def test_a_real_api_server_takes_them_without_a_warning(kubectl):
    apply = ("apply", "--validate=strict", "--filename=-")
    # In this order, production also shows that the base can be changed into it.
    for overlay in OVERLAYS:
        built_in = [m for m in manifests(overlay) if not m["apiVersion"].startswith("monitoring.coreos.com/")]
        assert len(kubectl(*apply, objects=built_in).stdout.splitlines()) == len(built_in)

    def pod(spec):
        metadata = {"name": "trial", "namespace": "linserve"}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    for template in (*map(server_pod, OVERLAYS), retraining_job()["template"]):
        kubectl(*apply, "--dry-run=server", objects=[pod(template["spec"])])

    unhardened = server_pod("base")["spec"] | {"securityContext": {}}
    refused = kubectl(*apply, objects=[pod(unhardened)], check=False)
    assert refused.returncode == 1
    assert 'violates PodSecurity "restricted' in refused.stderr

    deployment = manifest("base", "Deployment")
    deployment = deployment | {"spec": deployment["spec"] | {"template": server_pod("base") | {"spec": unhardened}}}
    warned = kubectl(*apply, objects=[deployment], check=False)
    assert warned.returncode == 1
    assert 'would violate PodSecurity "restricted' in warned.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_update_leaves_time_for_every_request_and_job(overlay):
    pod = server_pod(overlay)["spec"]
    environ = variables(overlay, pod["containers"][0], {"linserve-tokens": {"admin": "secret"}, "linserve-s3": {}})
    settings = read_settings(environ=environ)
    assert settings.drain_delay >= 5
    longest_stop = settings.drain_delay + settings.train_wait + FINISH + GRACE + WIND_DOWN
    assert pod["terminationGracePeriodSeconds"] > longest_stop
    assert manifest(overlay, "Deployment")["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_every_container_runs_this_release_read_only_and_no_secret_is_shipped():
    for template in (*map(server_pod, OVERLAYS), retraining_job()["template"]):
        pod = template["spec"]
        assert pod["enableServiceLinks"] is False
        for container in pod["containers"] + pod.get("initContainers", []):
            assert container["image"] == f"linserve:{__version__}"
            assert container["securityContext"]["readOnlyRootFilesystem"]
    assert "Secret" not in {m["kind"] for m in manifests("production")}


def test_selectors_find_the_servers_and_not_the_retraining_pods():
    service, monitor = manifest("production", "Service"), manifest("production", "ServiceMonitor")["spec"]
    selectors = [
        service["spec"]["selector"],
        manifest("production", "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        *(s["labelSelector"]["matchLabels"] for s in server_pod("production")["spec"]["topologySpreadConstraints"]),
    ]
    for selector in selectors:
        assert selector.items() <= server_pod("production")["metadata"]["labels"].items()
        assert not selector.items() <= retraining_job()["template"]["metadata"]["labels"].items()

    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "linserve"


def test_the_service_and_the_policy_lead_to_the_ports_that_are_served():
    (container,) = server_pod("base")["spec"]["containers"]
    settings = read_settings(environ=variables("base", container, {"linserve-tokens": {"admin": "secret"}}))
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"http": settings.port, "grpc": settings.grpc_port}
    assert [port["targetPort"] for port in manifest("base", "Service")["spec"]["ports"]] == list(ports)
    policy = manifest("base", "NetworkPolicy")["spec"]
    assert [port["port"] for rule in policy["ingress"] for port in rule["ports"]] == list(ports)
    assert policy["podSelector"]["matchLabels"].items() <= server_pod("base")["metadata"]["labels"].items()


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_probes_pass_with_the_tls_and_tokens_components(overlay, tmp_path):
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy") / "kubernetes" / overlay
    recipe = folder / "kustomization.yaml"
    recipe.write_text(recipe.read_text().replace("# components:", "components:"))
    (container,) = (pod := server_pod(folder)["spec"])["containers"]
    mounts = {mount["name"]: tmp_path / mount["mountPath"].lstrip("/") for mount in container["volumeMounts"]}
    assert mounts.keys() == {volume["name"] for volume in pod["volumes"]}
    for name in ("tls", "tokens"):
        mounts[name].mkdir(parents=True)
    certificate(mounts["tls"], "tls")
    (mounts["tokens"] / "tokens.toml").touch()
    files = {each["name"]: f"{tmp_path}{each['value']}" for each in container["env"] if "value" in each}
    with Server(tmp_path / "store", env=files) as server:
        for probe in (container[name]["httpGet"] for name in ("readinessProbe", "livenessProbe")):
            assert server.url.startswith(f"{probe['scheme'].lower()}://")
            assert server.get(probe["path"]).status_code == 200
        assert server.get("/metrics").status_code == 401
    if overlay == "production":
        (endpoint,) = manifest(folder, "ServiceMonitor")["spec"]["endpoints"]
        assert (endpoint["scheme"], endpoint["authorization"]["credentials"]["key"]) == ("https", "prometheus")


def test_production_needs_no_volume_and_no_shared_node():
    assert "PersistentVolumeClaim" not in yaml.dump_all(manifests("production"))
    assert "affinity" not in server_pod("production")["spec"]
    assert [volume["name"] for volume in server_pod("production")["spec"]["volumes"]] == ["tmp"]
