"""Checks the files in deploy/ with the programs that read them. It needs no engine or cluster.

pip install prefect-docker prefect-kubernetes kubernetes-validate
python deploy/check.py [COMPOSE]    # by default, "docker compose"
"""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock
from uuid import uuid4

import kubernetes_validate
import yaml
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.models.containers import _create_container_args
from docker.types import ContainerConfig
from prefect.client.schemas import FlowRun
from prefect_docker.worker import DockerWorker, DockerWorkerJobConfiguration
from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration

HERE = Path(__file__).parent
POOLS = yaml.safe_load((HERE.parent / "prefect.yaml").read_text())["definitions"]["pools"]
KUBERNETES = "1.34"


def configured(kind, template, pool):
    """Return what a worker makes of a template and a deployment's job variables."""
    base = json.loads((HERE / "pools" / template).read_text())
    values = POOLS[pool]["job_variables"]
    job = asyncio.run(kind.from_template_and_values(base, values, client=mock.AsyncMock()))
    job.prepare_for_flow_run(FlowRun(flow_id=uuid4(), name="check"))
    return job


def check_docker(pool):
    job = configured(DockerWorkerJobConfiguration, "docker.json", pool)
    client = mock.Mock(version=lambda: {"Version": "28.0.0"})
    settings = DockerWorker._build_container_settings(None, client, job)
    arguments = _create_container_args(settings | {"version": DEFAULT_DOCKER_API_VERSION})
    del arguments["name"]
    container = ContainerConfig(DEFAULT_DOCKER_API_VERSION, **arguments)
    assert ("CUTLINE_DEVICE=cuda" in container["Env"]) == (pool == "gpu")
    return sum(request["Count"] for request in container["HostConfig"]["DeviceRequests"])


def check_kubernetes(pool):
    job = configured(KubernetesWorkerJobConfiguration, "kubernetes.json", pool).job_manifest
    pod = job["spec"]["template"]["spec"]
    del pod["parallelism"], pod["completions"]  # Prefect demands them, and Kubernetes drops them.
    kubernetes_validate.validate(job, KUBERNETES, strict=True)
    [container] = pod["containers"]
    assert ({"name": "CUTLINE_DEVICE", "value": "cuda"} in container["env"]) == (pool == "gpu")
    return container["resources"]["limits"]["nvidia.com/gpu"]


def check_compose(pool):
    files = ["compose.yaml", "compose.gpu.yaml"] if pool == "gpu" else ["compose.yaml"]
    compose = shlex.split(sys.argv[1] if sys.argv[1:] else "docker compose")
    command = [*compose, *(f"--file={HERE / file}" for file in files), "config", "--format=json"]
    given = {"DATABASE_PASSWORD": "a", "PREFECT_PASSWORD": "b", "PHOTOS": "/mnt/photos"}
    worker = json.loads(subprocess.check_output(command, env=os.environ | given))["services"][
        "worker"
    ]
    assert POOLS[pool]["name"] in worker["command"]
    devices = worker["deploy"]["resources"]["reservations"]["devices"] if "deploy" in worker else []
    return sum(device["count"] for device in devices)


if __name__ == "__main__":
    for check in (check_docker, check_kubernetes, check_compose):
        gpus = {pool: check(pool) for pool in POOLS}
        print(f"{check.__name__}: valid, and asks for these GPUs: {gpus}")
        assert gpus == {"cpu": 0, "gpu": 1}
    for resource in yaml.safe_load_all((HERE / "pools" / "kubernetes-volumes.yaml").read_text()):
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
        print(f"{resource['kind']} {resource['metadata']['name']}: valid")
