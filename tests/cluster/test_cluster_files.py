import json

import pytest
import yaml

from tests.support import ROOT
from textnets.runs.workers import GPU_NODE_LABEL


def test_cluster_yaml_is_valid_and_closed():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(config)
    workers = [
        t for name, t in config["available_node_types"].items() if name != config["head_node_type"]
    ]
    assert all(node["min_workers"] == 0 for node in workers)
    assert {("GPU" in node["resources"], "docker" in node) for node in workers} == {
        (True, True),
        (False, False),
    }
    assert "IpPermissions" not in json.dumps(config)


@pytest.mark.parametrize("file", ["cluster.yaml", "jobs/rayjob.yaml"])
def test_cluster_files_pin_the_tested_ray(file):
    import ray

    assert f"rayproject/ray:{ray.__version__}-py311" in (ROOT / file).read_text()
    assert yaml.safe_load((ROOT / file).read_text())


def test_both_files_ask_for_gpus_and_can_compile_for_them():
    aws, job = (
        yaml.safe_load((ROOT / f).read_text()) for f in ("cluster.yaml", "jobs/rayjob.yaml")
    )
    assert "--env TEXTNETS_GPUS_PER_WORKER=1" in aws["docker"]["run_options"]
    variables = yaml.safe_load(job["spec"]["runtimeEnvYAML"])["env_vars"]
    assert variables["TEXTNETS_GPUS_PER_WORKER"] == "1"
    assert "build-essential" in str(aws["setup_commands"])
    assert "build-essential" in (ROOT / "jobs/rayjob.yaml").read_text()
    assert job["spec"]["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    nodes = aws["available_node_types"].values()
    assert all(node["node_config"]["ImageId"] for node in nodes)
    assert max(node["resources"].get("GPU", 0) for node in nodes) > 1


def test_gpu_nodes_are_large_close_together_and_kept_for_work_on_gpus():
    files = "cluster.yaml", "jobs/aws_roles.yaml", "jobs/rayjob.yaml"
    aws, stack, job = (yaml.safe_load((ROOT / f).read_text()) for f in files)
    (node,) = (own for own in aws["available_node_types"].values() if "GPU" in own["resources"])
    group = stack["Resources"]["GpuNodes"]["Properties"]
    assert node["node_config"]["Placement"]["GroupName"] == group["GroupName"]
    assert node["resources"]["GPU"] > 1 and "," not in aws["provider"]["availability_zone"]
    pods = job["spec"]["rayClusterSpec"]["workerGroupSpecs"][-1]
    assert node["labels"] == pods["labels"] == {GPU_NODE_LABEL: "true"}


def test_the_head_may_pass_the_role_that_workers_have():
    aws, stack = (
        yaml.safe_load((ROOT / f).read_text()) for f in ("cluster.yaml", "jobs/aws_roles.yaml")
    )
    resources = stack["Resources"]
    roles = {
        resource["Properties"]["InstanceProfileName"]: resource["Properties"]["Roles"][0]["Ref"]
        for resource in resources.values()
        if resource["Type"] == "AWS::IAM::InstanceProfile"
    }
    by_node = {
        name: roles[node["node_config"]["IamInstanceProfile"]["Name"]]
        for name, node in aws["available_node_types"].items()
    }
    (policy,) = resources[by_node.pop(aws["head_node_type"])]["Properties"]["Policies"]
    statements = policy["PolicyDocument"]["Statement"]
    passed = {s["Resource"]["Fn::GetAtt"][0] for s in statements if s["Action"] == "iam:PassRole"}
    assert passed == set(by_node.values())


def test_kuberay_has_cpu_workers_and_disk_for_the_shuffle():
    spec = yaml.safe_load((ROOT / "jobs/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    pods = (group["template"]["spec"] for group in spec["workerGroupSpecs"])
    limits = [pod["containers"][0]["resources"]["limits"] for pod in pods]
    assert {"nvidia.com/gpu" in own for own in limits} == {True, False}
    assert all("ephemeral-storage" in own for own in limits)
    assert ".venv" in (ROOT / ".dockerignore").read_text().split()
