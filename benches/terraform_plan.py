"""Times `eksfix check --offline` on generated Terraform plans. Usage: terraform_plan.py BINARY [MEGABYTES...]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from timing import timed

Json = dict[str, Any]
BYTES_PER_TEAM = 21_500


class Plan:
    """Holds each value as often as Terraform does: in the changes, the planned values and, if it exists, the state."""

    def __init__(self) -> None:
        self.changes: list[Json] = []
        self.values: list[Json] = []
        self.state: list[Json] = []
        self.blocks: list[Json] = []

    def add(self, kind: str, name: str, known: Json, exists: bool = False, **references: str) -> None:
        head = {"address": f"{kind}.{name}", "mode": "managed", "type": kind, "name": name}
        change = {"actions": ["no-op" if exists else "create"], "before": known if exists else None, "after": known}
        unknown = {} if exists else dict.fromkeys(["id", *references], True)
        self.changes.append(head | {"change": change | {"after_unknown": unknown}})
        self.values.append(head | {"values": known})
        self.state += [head | {"values": known}] if exists else []
        expressions = {key: {"references": [f"{target}.id", target]} for key, target in references.items()}
        self.blocks.append(head | {"expressions": expressions})

    def role(self, name: str, service: str, *policies: str) -> None:
        statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": f"{service}.amazonaws.com"}}
        self.add("aws_iam_role", name, {"assume_role_policy": json.dumps({"Statement": [statement]})})
        for policy in policies:
            known = {"policy_arn": f"arn:aws:iam::aws:policy/{policy}"}
            self.add("aws_iam_role_policy_attachment", f"{name}_{policy}", known, role=f"aws_iam_role.{name}")

    def text(self) -> str:
        return json.dumps(
            {
                "format_version": "1.2",
                "planned_values": {"root_module": {"resources": self.values}},
                "resource_changes": self.changes,
                "prior_state": {"values": {"root_module": {"resources": self.state}}},
                "configuration": {"root_module": {"resources": self.blocks}},
            }
        )


def generate(megabytes: int) -> str:
    """A cluster whose subnet has no way out, among many teams' roles, security groups and other resources."""
    plan = Plan()
    plan.add("aws_vpc", "main", {})
    plan.add("aws_subnet", "private", {"cidr_block": "10.0.0.0/20"}, vpc_id="aws_vpc.main")
    plan.role("cluster", "eks", "AmazonEKSClusterPolicy")
    plan.role("nodes", "ec2", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly")
    plan.add("aws_eks_cluster", "main", {"name": "shop", "region": "us-west-2"}, role_arn="aws_iam_role.cluster")
    links = {"node_role_arn": "aws_iam_role.nodes", "subnet_ids": "aws_subnet.private"}
    for group in range(20):
        plan.add("aws_eks_node_group", f"group{group}", {"cluster_name": "shop"}, False, **links)
    tags = {f"tag-{index}": f"value-{index}" for index in range(20)}
    for team in range(megabytes * 1_000_000 // BYTES_PER_TEAM):
        plan.role(f"team{team}", "lambda", "AmazonS3ReadOnlyAccess")
        plan.add("aws_security_group", f"team{team}", {"tags": tags}, vpc_id="aws_vpc.main")
        rule = {"type": "ingress", "protocol": "tcp", "from_port": 443, "to_port": 443, "cidr_blocks": ["10.0.0.0/8"]}
        plan.add("aws_security_group_rule", f"team{team}", rule, security_group_id=f"aws_security_group.team{team}")
        for queue in range(7):
            plan.add("aws_sqs_queue", f"team{team}_{queue}", {"id": f"queue-{team}-{queue}", "tags": tags}, exists=True)
    return plan.text()


def main(binary: str, *sizes: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plan.json"
        for size in sizes or ("5", "50"):
            # In another process, because a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--write", path, size], check=True)
            seconds, peak = timed([binary, "check", str(path), "--offline"], 1)
            print(f"plan of {path.stat().st_size / 1e6:.0f} MB: {seconds:.2f} s, {peak:.0f} MB peak")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        Path(sys.argv[2]).write_text(generate(int(sys.argv[3])))
    else:
        main(*sys.argv[1:])
