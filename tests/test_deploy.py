"""The files in deploy/ agree with each other and with the code. deploy/check.py goes further."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
POOLS = yaml.safe_load((ROOT / "prefect.yaml").read_text())["definitions"]["pools"]
COMPOSE, GPU = (
    yaml.safe_load((ROOT / "deploy" / name).read_text())["services"]
    for name in ("compose.yaml", "compose.gpu.yaml")
)
TEMPLATES = {path.stem: json.loads(path.read_text()) for path in ROOT.glob("deploy/pools/*.json")}


def rendered(kind, pool):
    from prefect.utilities.templating import apply_values

    variables = TEMPLATES[kind]["variables"]["properties"]
    defaults = {name: one["default"] for name, one in variables.items() if "default" in one}
    values = defaults | POOLS[pool]["job_variables"]
    return apply_values(TEMPLATES[kind]["job_configuration"], values)


def test_the_image_is_sent_all_that_it_installs_and_nothing_else():
    first, *rest = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    sent = {line[1:] for line in rest if line.startswith("!")}
    copied = re.findall(r"(?m)^COPY (?:--\S+ )?(.*) \./$", DOCKERFILE)
    packaged = PROJECT["tool"]["setuptools"]["package-dir"].values()
    assert first == "*"
    assert sent == {*" ".join(copied).split(), *packaged, PROJECT["project"]["readme"]}


def test_each_library_of_the_image_is_pinned():
    extras = re.search(r'ARG EXTRAS="(.*)"', DOCKERFILE)[1].split()
    project = PROJECT["project"]
    wanted = project["dependencies"] + [
        r for e in extras for r in project["optional-dependencies"][e]
    ]
    pins = (ROOT / "requirements.txt").read_text()
    names = [re.match(r"[\w-]+", requirement)[0].lower() for requirement in wanted]
    assert [name for name in names if f"\n{name}==" not in pins] == []
    torch = re.search(r"(?m)^torch==.*", pins)[0]
    assert torch in (ROOT / "deploy" / "requirements-cuda.txt").read_text(), "Renew its pins."


@pytest.mark.parametrize(("pool", "gpus"), [("cpu", 0), ("gpu", 1)])
def test_only_the_gpu_pool_asks_for_a_gpu_and_all_mount_the_same_folders(pool, gpus):
    docker = rendered("docker", pool)
    pod = rendered("kubernetes", pool)["job_manifest"]["spec"]["template"]["spec"]
    [container], worker = pod["containers"], (GPU if gpus else COMPOSE)["worker"]
    assert len(docker["container_create_kwargs"]["device_requests"]) == gpus
    assert container["resources"]["limits"]["nvidia.com/gpu"] == len(pod["tolerations"]) == gpus
    assert POOLS[pool]["name"] in worker["command"] and ("deploy" in worker) == bool(gpus)

    kept = re.findall(r"(?:CUTLINE_HOME|HF_HOME|XDG_CACHE_HOME)=(/\w+)", DOCKERFILE)
    for mounts in (docker["volumes"], container["volumeMounts"], COMPOSE["worker"]["volumes"]):
        folders = set(re.findall(r'[:"](/\w+)"', json.dumps(mounts)))
        assert folders == {*kept, "/photos"} and len(folders) == 3


def test_each_variable_is_both_declared_and_used():
    declared = set()
    for template in TEMPLATES.values():
        used = set(re.findall(r"{{ (\w+) }}", json.dumps(template["job_configuration"])))
        assert used == set(template["variables"]["properties"])
        declared |= used
    assert {name for pool in POOLS.values() for name in pool["job_variables"]} <= declared


def test_compose_sets_only_what_prefect_reads():
    from prefect import settings

    names = {name for service in COMPOSE.values() for name in service["environment"]}
    assert [n for n in names if n.startswith("PREFECT_") and not hasattr(settings, n)] == []


def test_compose_has_no_default_password_and_opens_no_port_to_the_network():
    example = (ROOT / "deploy" / ".env.example").read_text()
    passwords = set(re.findall(r"\$\{(\w*PASSWORD)(.{2})", json.dumps(COMPOSE)))
    assert passwords == {("DATABASE_PASSWORD", ":?"), ("PREFECT_PASSWORD", ":?")}
    assert all(f"\n{name}=\n" in example for name, _ in passwords)
    ports = [port for service in COMPOSE.values() for port in service.get("ports", ())]
    assert ports == ["${PREFECT_LISTEN:-127.0.0.1:4200}:4200"] and "LISTEN=127.0.0.1:" in example
    assert all("healthcheck" in one for one in COMPOSE.values() if "profiles" not in one)
    assert GPU.keys() == COMPOSE.keys() - {"postgres"}  # Each has the one image that is built.
