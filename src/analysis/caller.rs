//! What whoever creates a cluster must be allowed to do.

use super::needs::resource;
use crate::world::*;

/// What whoever creates a cluster calls. With `whole` it also builds the VPC and the control plane.
pub fn of_caller(world: &World, tool: Tool, whole: bool) -> Vec<(&'static str, String)> {
    let prefix = if tool == Tool::Eksctl { format!("eksctl-{}-", world.scope.cluster) } else { String::new() };
    let own = |kind: &str| resource(world, "iam", &format!("{kind}/{prefix}*"));
    let stacks = tool != Tool::Terraform;
    let lists = [
        (
            true,
            own("role"),
            "iam:CreateRole iam:GetRole iam:TagRole iam:PassRole iam:AttachRolePolicy iam:ListAttachedRolePolicies",
        ),
        (true, own("role"), "iam:DetachRolePolicy iam:DeleteRole"),
        (!stacks, own("role"), "iam:ListRolePolicies"),
        (
            true,
            resource(world, "iam", "role/aws-service-role/eks-nodegroup.amazonaws.com/*"),
            "iam:GetRole iam:CreateServiceLinkedRole",
        ),
        (whole, resource(world, "iam", "role/aws-service-role/eks.amazonaws.com/*"), "iam:CreateServiceLinkedRole"),
        (whole, "*".into(), "eks:CreateCluster"),
        (
            true,
            resource(world, "eks", &format!("cluster/{}", world.scope.cluster)),
            "eks:DescribeCluster eks:CreateNodegroup eks:TagResource",
        ),
        (true, resource(world, "eks", &format!("nodegroup/{}/*", world.scope.cluster)), "eks:DescribeNodegroup"),
        (true, "*".into(), "ec2:DescribeSubnets ec2:DescribeVpcs ec2:DescribeSecurityGroups ec2:DescribeLaunchTemplates"),
        (true, resource(world, "ec2", "*"), "ec2:CreateLaunchTemplate ec2:RunInstances ec2:CreateTags"),
        (
            whole,
            "*".into(),
            "ec2:DescribeAvailabilityZones ec2:DescribeRouteTables ec2:DescribeNatGateways ec2:DescribeAddresses",
        ),
        (whole, resource(world, "ec2", "*"), "ec2:CreateSecurityGroup ec2:AuthorizeSecurityGroupIngress"),
        (whole && builds_vpc(world), resource(world, "ec2", "*"), VPC_ACTIONS),
        (
            stacks,
            resource(world, "cloudformation", &format!("stack/{prefix}*")),
            "cloudformation:CreateStack cloudformation:DescribeStacks",
        ),
        (tool == Tool::Eksctl, "*".into(), "cloudformation:ListStacks ec2:DescribeInstanceTypeOfferings"),
    ];
    let wanted = lists.into_iter().filter(|(applies, ..)| *applies);
    wanted.flat_map(|(_, resource, actions)| actions.split(' ').map(move |action| (action, resource.clone()))).collect()
}

const VPC_ACTIONS: &str = "ec2:CreateVpc ec2:ModifyVpcAttribute ec2:CreateSubnet ec2:ModifySubnetAttribute ec2:CreateInternetGateway \
    ec2:AttachInternetGateway ec2:AllocateAddress ec2:CreateNatGateway ec2:CreateRouteTable ec2:CreateRoute ec2:AssociateRouteTable";

fn builds_vpc(world: &World) -> bool {
    world.network.vpc.as_ref().map_or(true, |vpc| vpc.id.is_symbol())
}
