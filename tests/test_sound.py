"""Unusual set-ups that work. Each has a group scaled to zero, so no Ready node vouches for it."""

from sim.judge import healthy, unsure
from sim.world import CNI, ECR, OFFICE, WORKER, allows, ami, document

ALL = "0.0.0.0/0"


def idle(w, **options):
    return w.group(managed=False, count=0, **options)


def test_cni_through_irsa(w):
    w.cluster()
    w.cni_with_irsa()
    w.detach(idle(w).role, CNI)
    healthy(w)


def test_cni_through_pod_identity(w):
    w.cluster("API")
    w.cni_with_pod_identity()
    w.detach(idle(w).role, CNI)
    healthy(w)


def test_own_policies(w):
    """Wildcards in an inline and a customer policy grant what the AWS policies would."""
    w.cluster()
    group = idle(w)
    for policy in (CNI, WORKER, ECR):
        w.detach(group.role, policy)
    w.attach(group.role, "AmazonEC2ContainerRegistryPullOnly")
    w.inline(group.role, "describe", allows("EC2:describe*", "eks:DescribeCluster"))
    tags = {"Effect": "Allow", "Action": "ec2:CreateTags", "Resource": "arn:aws:ec2:*:*:network-interface/*"}
    own = w.iam.create_policy(
        PolicyName="pods", PolicyDocument=document(allows("ec2:*NetworkInterface*", "ec2:*PrivateIpAddresses"), tags)
    )
    w.iam.attach_role_policy(RoleName=group.role, PolicyArn=own["Policy"]["Arn"])
    healthy(w)


def test_another_cni(w):
    """Cilium in overlay mode needs neither aws-node nor the CNI policy."""
    w.cluster()
    w.kube.delete("DaemonSet", "aws-node")
    w.daemon("cilium", "quay.io/cilium/cilium:v1.18.0")
    w.detach(idle(w).role, CNI)
    healthy(w)


def test_allow_list_with_private_endpoint(w):
    w.cluster(endpointPrivateAccess=True, publicAccessCidrs=[OFFICE])
    idle(w)
    healthy(w)


def test_allow_list_covers_nat(w):
    w.cluster(publicAccessCidrs=["44.230.0.0/16"])
    idle(w)
    healthy(w)


def test_no_internet_with_endpoints(w):
    w.cluster(nats=0, endpointPrivateAccess=True, endpointPublicAccess=False)
    w.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
    idle(w)
    healthy(w)


def test_public_nodes(w):
    w.cluster(nats=0)
    idle(w, subnets=w.public)
    healthy(w)


def test_tight_acl(w):
    w.cluster()
    inbound = [(100, "in", "allow", "10.0.0.0/16", None), (110, "in", "allow", ALL, (1024, 65535))]
    outbound = [
        (90, "out", "deny", ALL, (25, 25)),
        (100, "out", "allow", "10.0.0.0/16", None),
        (110, "out", "allow", ALL, (443, 443)),
    ]
    w.acl(w.private, *inbound, *outbound)
    idle(w)
    healthy(w)


def test_aws_auth_spellings(w):
    """roleARN, another letter case, flow style, and a role path left out as it must be."""
    w.cluster()
    idle(w, path="/teams/shop/")
    w.aws_auth(
        '[{"roleARN": "arn:aws:iam::123456789012:role/Workers-Role", "username": "system:node:{{EC2PrivateDNSName}}", "groups": ["system:nodes", "system:bootstrappers"]}]'
    )
    healthy(w)


def test_harmless_oddities(w):
    """A custom DHCP domain and an IMDS hop limit of 1 do not stop an AL2023 node."""
    w.cluster()
    w.dhcp("corp.example.com")
    idle(w, MetadataOptions={"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1})
    healthy(w)


def test_bottlerocket(w):
    w.cluster()
    cluster = w.described
    settings = f'[settings.kubernetes]\ncluster-name = "shop"\napi-server = "{cluster["endpoint"]}"\ncluster-certificate = "{cluster["certificateAuthority"]["data"]}"\n'
    idle(w, ImageId=ami("bottlerocket"), UserData=settings)
    healthy(w)


def test_transit_gateway(w):
    """Egress leaves through a transit gateway: fine while nodes are Ready, and unknown once they fail."""
    w.cluster(nats=0)
    gateway = w.ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    w.ec2.create_transit_gateway_vpc_attachment(TransitGatewayId=gateway, VpcId=w.vpc, SubnetIds=w.private)
    w.route(w.tables[0], TransitGatewayId=gateway)
    group = w.group()
    healthy(w)
    w.fail(group)
    unsure(w, gateway)
