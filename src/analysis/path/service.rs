//! The way to one of AWS's services: through a VPC endpoint, or else over the internet.

use super::trace::{HTTPS, Stop, Walk, blocked};
use super::*;
use crate::analysis::iam::{self, Caller, Facts, Request, UNKNOWN, Verdict};

impl Walk<'_> {
    pub fn service(&mut self, service: &'static str) -> Result<(), Stop> {
        let all = self.network.endpoints.as_ref().inspect_err(|gap| self.doubt = Some((*gap).clone()));
        let own = || all.iter().copied().flatten().filter(|(_, endpoint)| endpoint.service == service);
        let (table, _) = self.network.table_of(&self.origin.subnet)?;
        let private_dns = own().find(|(_, endpoint)| !endpoint.gateway && endpoint.private_dns);
        if let Some((id, endpoint)) = own().find(|(_, endpoint)| endpoint.gateway && endpoint.route_tables.contains(table)) {
            self.leave_subnet(Some(service))?;
            self.hops.extend([table.to_string(), id.to_string()]);
            return self.pass(self.endpoint_policy(id, endpoint, service));
        } else if let Some((id, endpoint)) = private_dns
            && self.amazon_dns()? != Some(false)
        {
            let (node, groups) = ((&self.origin.subnet, &self.origin.security_groups), Ok(endpoint.security_groups.clone()));
            self.any_subnet(&endpoint.subnets, |walk, subnet| walk.inside(node, (subnet, &groups), HTTPS, walk.client_ports()))?;
            self.hops.push(id.to_string());
            return self.pass(self.endpoint_policy(id, endpoint, service));
        }
        let direct = self.attempt(|walk| walk.internet(Some(service)).map(drop));
        if matches!(direct.outcome, Outcome::Blocked(_)) {
            // An endpoint that cannot be listed may carry the flow.
            all?;
        }
        if !matches!(direct.outcome, Outcome::Blocked(Block::NoWayOut { dead: None, .. })) {
            return self.adopt(direct);
        }
        let block = match own().max_by_key(|(_, endpoint)| endpoint.gateway) {
            _ if private_dns.is_some() => Block::DnsHostnamesOff,
            Some((id, endpoint)) if endpoint.gateway => Block::EndpointNotOnTable(id.clone(), table.clone()),
            Some((id, _)) => Block::EndpointWithoutDns(id.clone()),
            None if let Some(gap) = self.shared_endpoints()? => return Err(gap.into()),
            None if self.relies_on_endpoints() => Block::EndpointMissing(service),
            None => return self.adopt(direct),
        };
        self.hops = direct.hops;
        Err(blocked(block))
    }

    /// Organisations often keep their endpoints in one VPC, behind a transit gateway.
    fn shared_endpoints(&self) -> Seen<Option<Gap>> {
        let (table, routes) = self.network.table_of(&self.origin.subnet)?;
        let transit = routes.routes.as_ref()?.iter().find(|route| matches!(route.via, Hop::Transit(_)) && !route.blackhole);
        let private = self.world.cluster()?.endpoint.as_ref()?.private;
        Ok(transit.filter(|_| private).map(|route| {
            Gap::hidden(format!(
                "{table} has no default route, but {} may lead to shared VPC endpoints: check that it does",
                route.via
            ))
        }))
    }

    /// Whether someone set the VPC up to do without the internet.
    fn relies_on_endpoints(&self) -> bool {
        let for_nodes =
            |endpoint: &VpcEndpoint| matches!(endpoint.service.as_str(), "ec2" | "ecr.api" | "ecr.dkr" | "sts" | "eks-auth");
        let private = self.world.cluster().is_ok_and(|cluster| cluster.endpoint.as_ref().is_ok_and(|endpoint| endpoint.private));
        private && self.network.endpoints.iter().flatten().any(|(_, endpoint)| for_nodes(endpoint))
    }

    fn endpoint_policy(&self, id: &EndpointId, endpoint: &VpcEndpoint, service: &str) -> Seen<Option<Block>> {
        let Some(policy) = &endpoint.policy else { return Ok(None) };
        let (region, partition) = (&self.world.scope.region, self.world.scope.region.partition());
        let (action, resource) = match service {
            "s3" => ("s3:GetObject", format!("arn:{partition}:s3:::prod-{region}-starport-layer-bucket/{UNKNOWN}")),
            "ec2" => ("ec2:DescribeInstances", "*".into()),
            "ecr.api" => ("ecr:GetAuthorizationToken", "*".into()),
            "ecr.dkr" => ("ecr:BatchGetImage", format!("arn:{partition}:ecr:{region}:{UNKNOWN}:repository/{UNKNOWN}")),
            "sts" => ("sts:AssumeRoleWithWebIdentity", UNKNOWN.into()),
            "eks" => ("eks:DescribeCluster", UNKNOWN.into()),
            _ => ("eks-auth:AssumeRoleForPodIdentity", UNKNOWN.into()),
        };
        let role = self.origin.role.as_ref().filter(|_| !matches!(service, "s3" | "sts"));
        let names = role
            .map(|role| [role.to_string(), role.account().to_string(), format!("arn:{partition}:iam::{}:root", role.account())]);
        let identity = role.and_then(|role| self.world.iam.identities.existing(&role.principal()).ok());
        let facts = identity.map_or_else(Facts::new, |identity| iam::facts_of(self.world, identity));
        let caller = names.as_ref().map_or(Caller::Unknown, |names| Caller::Aws(names));
        match iam::decide_by(
            policy,
            &format!("the policy of {id}"),
            &Request { action, resource: &resource, caller, facts: &facts },
        ) {
            Verdict::Allowed => Ok(None),
            Verdict::Perhaps(why) => Err(Gap::hidden(why)),
            _ => Ok(Some(Block::EndpointPolicy(id.clone(), action))),
        }
    }
}
