//! The actions that each role needs, grouped by the policy that usually grants them.

use super::iam::UNKNOWN;
use super::{boot, cni};
use crate::formats::managed_policies as policies;
use crate::world::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// None where AWS publishes no policy for it.
    pub policy: Option<&'static str>,
    pub purpose: &'static str,
    /// Each action, with the resource that it is called on.
    pub actions: Vec<(&'static str, String)>,
    /// The policy limits itself by tags that only its service sets, so a conditional grant is enough.
    pub conditional: bool,
}

impl Need {
    fn new(policy: &'static str, purpose: &'static str, actions: &[&'static str]) -> Self {
        Self { policy: Some(policy), purpose, actions: actions.iter().map(|action| (*action, "*".into())).collect(), conditional: false }
    }

    fn on(mut self, resource: String, actions: &[&'static str]) -> Self {
        self.actions.extend(actions.iter().map(|action| (*action, resource.clone())));
        self
    }

    fn conditional(self) -> Self {
        Self { conditional: true, ..self }
    }
}

/// An ARN in the cluster's account, in which `*` stands for what is not known.
pub fn resource(world: &World, service: &str, name: &str) -> String {
    world.scope.arn(service, name).as_str().replace('*', &UNKNOWN.to_string())
}

pub fn of_nodes(world: &World, group: &Group) -> Vec<Need> {
    let region = &world.scope.region;
    let pulls = |policy| {
        let repository = format!("arn:{}:ecr:{region}:{UNKNOWN}:repository/{UNKNOWN}", region.partition());
        Need::new(policy, "pull images from ECR", &["ecr:GetAuthorizationToken"])
            .on(repository, &["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"])
            .conditional()
    };
    let cluster = resource(world, "eks", &format!("cluster/{}", world.scope.cluster));
    let pod_identity = &["eks-auth:AssumeRoleForPodIdentity"];
    match group.kind {
        GroupKind::Fargate => vec![pulls(policies::FARGATE)],
        GroupKind::AutoMode => {
            vec![Need::new(policies::WORKER_MINIMAL, "give pods their credentials", &[]).on(cluster, pod_identity), pulls(policies::PULL)]
        }
        _ => {
            let when = |holds: bool, actions: &'static [&'static str]| if holds { actions } else { &[] };
            let for_cni = cni::uses_vpc_cni(world, group) && matches!(cni::credentials(world), Ok(cni::Credentials::PodIdentity(_)));
            let join = Need::new(policies::WORKER, "start the kubelet", when(!boot::has_instance_id_names(world, group), &["ec2:DescribeInstances"]))
                .on(cluster.clone(), when(boot::describes_cluster(world, group), &["eks:DescribeCluster"]))
                .on(cluster, when(for_cni, pod_identity));
            [join].into_iter().chain(cni::pulls_from_ecr(world, group).then(|| pulls(policies::PULL))).collect()
        }
    }
}

pub fn of_cni(world: &World) -> Seen<Need> {
    let interface = || resource(world, "ec2", "network-interface/*");
    let describe = ["ec2:DescribeInstances", "ec2:DescribeNetworkInterfaces", "ec2:DescribeInstanceTypes"];
    let common = Need::new(policies::CNI, "give pods their addresses", &describe).on(interface(), &["ec2:CreateTags"]);
    Ok(if world.cluster()?.ipv6 {
        let more = ["ec2:DescribeTags", "ec2:DescribeSubnets"];
        Need { policy: None, ..common.on("*".into(), &more).on(interface(), &["ec2:AssignIpv6Addresses"]) }
    } else {
        let manage = [
            "ec2:AssignPrivateIpAddresses",
            "ec2:UnassignPrivateIpAddresses",
            "ec2:CreateNetworkInterface",
            "ec2:AttachNetworkInterface",
            "ec2:DetachNetworkInterface",
            "ec2:DeleteNetworkInterface",
            "ec2:ModifyNetworkInterfaceAttribute",
        ];
        common.on(interface(), &manage)
    })
}

pub fn of_cluster(world: &World) -> Seen<Vec<Need>> {
    let describe = ["ec2:DescribeInstances", "ec2:DescribeNetworkInterfaces", "ec2:DescribeVpcs", "ec2:DescribeDhcpOptions"];
    let mut needs = vec![Need::new(policies::CLUSTER, "recognise nodes", &describe)];
    let special = |policy, purpose, service, action| {
        Need::new(policy, purpose, &[]).on(resource(world, service, "*"), &[action]).conditional()
    };
    if world.groups.iter().any(|group| boot::is_windows(world, group)) {
        needs.push(special(policies::RESOURCE_CONTROLLER, "give Windows pods their addresses", "ec2", "ec2:AssignPrivateIpAddresses"));
    }
    if world.cluster()?.auto_mode {
        needs.extend([
            special(policies::COMPUTE, "launch Auto Mode nodes", "ec2", "ec2:CreateFleet"),
            special(policies::NETWORKING, "network Auto Mode pods", "ec2", "ec2:CreateNetworkInterface"),
            special(policies::STORAGE, "make Auto Mode volumes", "ec2", "ec2:CreateSnapshot"),
            special(policies::LOAD_BALANCING, "make Auto Mode load balancers", "elasticloadbalancing", "elasticloadbalancing:CreateLoadBalancer"),
        ]);
    }
    Ok(needs)
}

/// What whoever creates a cluster calls. With `whole` it also builds the VPC and the control plane.
pub fn of_caller(world: &World, tool: Tool, whole: bool) -> Vec<(&'static str, String)> {
    let prefix = if tool == Tool::Eksctl { format!("eksctl-{}-", world.scope.cluster) } else { String::new() };
    let own = |kind: &str| resource(world, "iam", &format!("{kind}/{prefix}*"));
    let stacks = tool != Tool::Terraform;
    let lists = [
        (true, own("role"), "iam:CreateRole iam:GetRole iam:TagRole iam:PassRole iam:AttachRolePolicy iam:ListAttachedRolePolicies"),
        (true, own("role"), "iam:DetachRolePolicy iam:DeleteRole"),
        (!stacks, own("role"), "iam:ListRolePolicies"),
        (true, resource(world, "iam", "role/aws-service-role/eks-nodegroup.amazonaws.com/*"), "iam:GetRole iam:CreateServiceLinkedRole"),
        (whole, resource(world, "iam", "role/aws-service-role/eks.amazonaws.com/*"), "iam:CreateServiceLinkedRole"),
        (whole, "*".into(), "eks:CreateCluster"),
        (true, resource(world, "eks", &format!("cluster/{}", world.scope.cluster)), "eks:DescribeCluster eks:CreateNodegroup eks:TagResource"),
        (true, resource(world, "eks", &format!("nodegroup/{}/*", world.scope.cluster)), "eks:DescribeNodegroup"),
        (true, "*".into(), "ec2:DescribeSubnets ec2:DescribeVpcs ec2:DescribeSecurityGroups ec2:DescribeLaunchTemplates"),
        (true, resource(world, "ec2", "*"), "ec2:CreateLaunchTemplate ec2:RunInstances ec2:CreateTags"),
        (whole, "*".into(), "ec2:DescribeAvailabilityZones ec2:DescribeRouteTables ec2:DescribeNatGateways ec2:DescribeAddresses"),
        (whole, resource(world, "ec2", "*"), "ec2:CreateSecurityGroup ec2:AuthorizeSecurityGroupIngress"),
        (whole && builds_vpc(world), resource(world, "ec2", "*"), VPC_ACTIONS),
        (stacks, resource(world, "cloudformation", &format!("stack/{prefix}*")), "cloudformation:CreateStack cloudformation:DescribeStacks"),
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
