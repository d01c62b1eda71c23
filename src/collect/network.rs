//! The VPC, in one round of calls.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types as sdk;
use ipnet::IpNet;
use itertools::Itertools;
use tokio::join;

use super::{Owners, fill, id, ids, tags};
use crate::cloud::{Aws, Called, OrAbsent, all};
use crate::world::*;

pub fn filter<'v>(name: &str, values: impl IntoIterator<Item = &'v str>) -> sdk::Filter {
    sdk::Filter::builder().name(name).set_values(Some(values.into_iter().map(str::to_owned).collect())).build()
}

pub async fn read(aws: &Aws, vpc: &VpcId) -> Network {
    with_owners(aws, vpc).await.0
}

/// None if none of the subnets exists.
pub async fn vpc_of(aws: &Aws, subnets: &[SubnetId]) -> Seen<Option<VpcId>> {
    let found =
        all!(aws, "ec2:DescribeSubnets", aws.ec2.describe_subnets().filters(filter("subnet-id", subnets.iter().map(Id::as_str))))
            .await?;
    Ok(found.first().map(|subnet| id(subnet.vpc_id())))
}

pub(super) async fn control_plane_subnets(aws: &Aws, vpc: &VpcId, cluster: &ClusterName) -> Seen<Vec<SubnetId>> {
    let description = filter("description", [format!("Amazon EKS {cluster}").as_str()]);
    let request =
        aws.ec2.describe_network_interfaces().filters(filter("vpc-id", [vpc.as_str()])).filters(description).max_results(1000);
    Ok(all!(aws, "ec2:DescribeNetworkInterfaces", request).await?.iter().map(|it| id(it.subnet_id())).sorted().dedup().collect())
}

pub(super) async fn with_owners(aws: &Aws, vpc: &VpcId) -> (Network, Owners) {
    let (ec2, here) = (&aws.ec2, || filter("vpc-id", [vpc.as_str()]));
    let attribute =
        |name| aws.call("ec2:DescribeVpcAttribute", ec2.describe_vpc_attribute().vpc_id(vpc.as_str()).attribute(name).send());
    let (caller, vpcs, support, hostnames, options, subnets, tables, nats, addresses, gateways, groups, acls, endpoints) = join!(
        aws.caller(),
        all!(aws, "ec2:DescribeVpcs", ec2.describe_vpcs().filters(here())),
        attribute(sdk::VpcAttributeName::EnableDnsSupport),
        attribute(sdk::VpcAttributeName::EnableDnsHostnames),
        all!(aws, "ec2:DescribeDhcpOptions", ec2.describe_dhcp_options()),
        all!(aws, "ec2:DescribeSubnets", ec2.describe_subnets().filters(here()).max_results(1000)),
        all!(aws, "ec2:DescribeRouteTables", ec2.describe_route_tables().filters(here()).max_results(100)),
        all!(aws, "ec2:DescribeNatGateways", ec2.describe_nat_gateways().filter(here()).max_results(1000)),
        aws.call("ec2:DescribeAddresses", ec2.describe_addresses().filters(filter("tag-key", [CREATION_TAG])).send()),
        all!(
            aws,
            "ec2:DescribeInternetGateways",
            ec2.describe_internet_gateways().filters(filter("attachment.vpc-id", [vpc.as_str()]))
        ),
        all!(aws, "ec2:DescribeSecurityGroups", ec2.describe_security_groups().filters(here()).max_results(1000)),
        all!(aws, "ec2:DescribeNetworkAcls", ec2.describe_network_acls().filters(here()).max_results(1000)),
        all!(aws, "ec2:DescribeVpcEndpoints", ec2.describe_vpc_endpoints().filters(here()).max_results(1000)),
    );
    let mut marks = Marks::default();
    let is_on = |value: Option<&sdk::AttributeBooleanValue>| {
        value.and_then(|it| it.value()).ok_or_else(|| Gap::hidden(format!("a DNS attribute of {vpc} is not given")))
    };
    let described =
        vpcs.map_err(Gap::from).and_then(|all| all.into_iter().next().ok_or_else(|| Gap::moot(format!("{vpc} does not exist"))));
    let vpc = described.map(|found| Vpc {
        id: marks.note(found.vpc_id(), found.tags()),
        shared_by: found.owner_id().map(AccountId::from).filter(|owner| caller.is_ok_and(|caller| caller.account() != *owner)),
        dns_support: support.map_err(Gap::from).and_then(|reply| is_on(reply.enable_dns_support())),
        dns_hostnames: hostnames.map_err(Gap::from).and_then(|reply| is_on(reply.enable_dns_hostnames())),
        dhcp: dhcp(&found, options),
    });
    let addresses = addresses.map(|reply| reply.addresses.unwrap_or_default());
    let mut network = Network {
        subnets: keyed(subnets, |it| Some((marks.note(it.subnet_id(), it.tags()), subnet(it)))),
        route_tables: keyed(tables, |it| Some((marks.note(it.route_table_id(), it.tags()), route_table(it)))),
        nat_gateways: keyed(nats, |it| {
            let nat = nat_gateway(it);
            Some((marks.note(it.nat_gateway_id(), if nat.working { it.tags() } else { &[] }), nat))
        }),
        addresses: keyed(addresses, |it| {
            Some((marks.note(it.allocation_id(), it.tags()), ElasticIp { address: Cidr::host(it.public_ip()?)? }))
        }),
        internet_gateway: gateways.map(|all| all.first().map(|it| id(it.internet_gateway_id()))).map_err(Gap::from),
        security_groups: keyed(groups, |it| Some((marks.note(it.group_id(), it.tags()), Ok(security_rules(it))))),
        acls: keyed(acls, |it| Some((marks.note(it.network_acl_id(), it.tags()), acl(it)))),
        endpoints: keyed(endpoints, |it| {
            endpoint(it, &aws.region).map(|endpoint| (marks.note(it.vpc_endpoint_id(), it.tags()), endpoint))
        }),
        vpc,
        creation_tokens: marks.tokens,
        ..Network::default()
    };
    let lists = prefix_lists_in(&network);
    fill(&mut network.prefix_lists, lists, async |id| prefix_list(aws, id).await).await;
    (network, marks.owners)
}

/// What tags tell about who made each resource.
#[derive(Default)]
struct Marks {
    owners: Owners,
    tokens: BTreeMap<String, String>,
}

impl Marks {
    fn note<T: Id>(&mut self, resource: Option<&str>, list: &[sdk::Tag]) -> T {
        let (name, tags) = (resource.unwrap_or_default().to_owned(), tags(list.iter().map(|tag| (tag.key(), tag.value()))));
        self.owners.extend(Owner::of_resource("", &tags).map(|owner| (name.clone(), owner)));
        self.tokens.extend(tags.get(CREATION_TAG).map(|token| (token.clone(), name.clone())));
        name.into()
    }
}

fn keyed<T, K: Ord, V>(listed: Called<Vec<T>>, entry: impl FnMut(&T) -> Option<(K, V)>) -> Seen<BTreeMap<K, V>> {
    Ok(listed?.iter().filter_map(entry).collect())
}

fn net(text: Option<&str>) -> Option<IpNet> {
    text?.parse().ok()
}

fn dhcp(vpc: &sdk::Vpc, all: Called<Vec<sdk::DhcpOptions>>) -> Seen<Option<Dhcp>> {
    let Some(id) = vpc.dhcp_options_id().filter(|id| *id != "default") else { return Ok(None) };
    let found = all?
        .into_iter()
        .find(|it| it.dhcp_options_id() == Some(id))
        .ok_or_else(|| Gap::hidden(format!("the DHCP options {id} are not visible")))?;
    let values = |key: &'static str| {
        let values = found.dhcp_configurations().iter().filter(move |it| it.key() == Some(key)).flat_map(|it| it.values());
        values
            .filter_map(|it| it.value())
            .flat_map(|text| text.split([',', ' ']))
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    };
    // Amazon's resolver also answers at the third address of the VPC's range.
    let in_range = net(vpc.cidr_block()).and_then(|range| range.hosts().nth(1)).map(|address| address.to_string());
    let is_amazon = |server: &String| {
        matches!(server.as_str(), "AmazonProvidedDNS" | "169.254.169.253" | "fd00:ec2::253") || Some(server) == in_range.as_ref()
    };
    let (amazon, other_servers): (Vec<_>, _) = values("domain-name-servers").partition(is_amazon);
    Ok(Some(Dhcp { id: id.into(), domain: values("domain-name").next(), amazon_dns: !amazon.is_empty(), other_servers }))
}

fn subnet(found: &sdk::Subnet) -> Subnet {
    let is_held = |it: &&sdk::SubnetIpv6CidrBlockAssociation| {
        it.ipv6_cidr_block_state().and_then(|state| state.state()).is_none_or(|state| state.as_str().starts_with("associat"))
    };
    let ipv6 = found.ipv6_cidr_block_association_set().iter().filter(is_held).map(|it| it.ipv6_cidr_block());
    let blocked =
        found.block_public_access_states().and_then(|states| states.internet_gateway_block_mode()).map(|mode| mode.as_str());
    Subnet {
        zone: found.availability_zone().map(Zone::from),
        zone_id: found.availability_zone_id.clone(),
        cidrs: [found.cidr_block()].into_iter().chain(ipv6).filter_map(net).collect(),
        free_addresses: found.available_ip_address_count().and_then(|count| count.try_into().ok()),
        public_addresses: found.map_public_ip_on_launch() == Some(true),
        ipv6_addresses: found.assign_ipv6_address_on_creation() == Some(true),
        blocked: blocked.filter(|mode| *mode != "off").map(str::to_owned),
        tags: tags(found.tags().iter().map(|tag| (tag.key(), tag.value()))),
    }
}

fn route_table(found: &sdk::RouteTable) -> RouteTable {
    let is_held = |it: &&sdk::RouteTableAssociation| {
        it.association_state().and_then(|state| state.state()).is_none_or(|state| state.as_str().starts_with("associat"))
    };
    let links = || found.associations().iter().filter(is_held);
    let in_force = found.routes().iter().filter(|route| route.state().is_none_or(|state| state.as_str() != "filtered"));
    // For one destination, a static route beats a propagated one.
    let static_first = in_force.sorted_by_key(|route| route.origin() == Some(&sdk::RouteOrigin::EnableVgwRoutePropagation));
    let mut seen = BTreeSet::new();
    RouteTable {
        main: links().any(|link| link.main() == Some(true)),
        subnets: links().filter_map(|link| link.subnet_id()).map(SubnetId::from).collect(),
        routes: Ok(static_first.filter_map(route).filter(|route| seen.insert(route.to.clone())).collect()),
    }
}

fn route(found: &sdk::Route) -> Option<Route> {
    let range = net(found.destination_cidr_block().or(found.destination_ipv6_cidr_block())).map(Peer::Cidr);
    let targets = [
        found.nat_gateway_id(),
        found.gateway_id(),
        found.egress_only_internet_gateway_id(),
        found.transit_gateway_id(),
        found.vpc_peering_connection_id(),
    ];
    let others = [
        found.network_interface_id(),
        found.instance_id(),
        found.core_network_arn(),
        found.local_gateway_id(),
        found.carrier_gateway_id(),
    ];
    let target = targets.into_iter().chain(others).flatten().find(|id| !id.is_empty()).unwrap_or("an unknown target");
    let via = match target.split('-').next() {
        Some("local") => Hop::Local,
        Some("nat") => Hop::Nat(target.into()),
        Some("igw") => Hop::Internet(target.into()),
        Some("eigw") => Hop::EgressOnly(target.into()),
        Some("vpce") => Hop::Endpoint(target.into()),
        Some("pcx") => Hop::Peering(target.into()),
        _ if found.transit_gateway_id().or(found.core_network_arn()).is_some() => Hop::Transit(target.into()),
        _ => Hop::Other(target.into()),
    };
    let to = range.or(found.destination_prefix_list_id().map(|id| Peer::PrefixList(id.into())))?;
    Some(Route { to, via, blackhole: found.state() == Some(&sdk::RouteState::Blackhole) })
}

fn nat_gateway(found: &sdk::NatGateway) -> NatGateway {
    let is_leaving =
        |status: &sdk::NatGatewayAddressStatus| matches!(status.as_str(), "failed" | "disassociating" | "unassigning");
    let addresses = found.nat_gateway_addresses().iter().filter(|address| !address.status().is_some_and(is_leaving));
    let public = found.connectivity_type() != Some(&sdk::ConnectivityType::Private);
    let known = addresses.clone().filter_map(|address| Cidr::host(address.public_ip()?)).collect_vec();
    NatGateway {
        subnet: Ok(found.subnet_id().filter(|id| !id.is_empty()).map(SubnetId::from)),
        public,
        working: matches!(found.state(), Some(sdk::NatGatewayState::Available | sdk::NatGatewayState::Pending)),
        allocation: addresses.filter_map(|address| address.allocation_id()).next().map(AllocationId::from),
        addresses: if public && known.is_empty() {
            Err(Gap::hidden("the NAT gateway has no public address yet"))
        } else {
            Ok(known)
        },
    }
}

fn security_rules(found: &sdk::SecurityGroup) -> Vec<SecurityRule> {
    let rules = |direction, permission: &sdk::IpPermission| {
        let traffic = Traffic::parse(
            permission.ip_protocol().unwrap_or_default(),
            permission.from_port().map(i64::from),
            permission.to_port().map(i64::from),
        );
        let ranges =
            permission.ip_ranges().iter().map(|it| it.cidr_ip()).chain(permission.ipv6_ranges().iter().map(|it| it.cidr_ipv6()));
        let groups = permission.user_id_group_pairs().iter().map(|it| Peer::Group(id(it.group_id())));
        let lists = permission.prefix_list_ids().iter().map(|it| Peer::PrefixList(id(it.prefix_list_id())));
        ranges
            .filter_map(net)
            .map(Peer::Cidr)
            .chain(groups)
            .chain(lists)
            .map(|peer| SecurityRule { direction, traffic, peer })
            .collect_vec()
    };
    let inbound = found.ip_permissions().iter().flat_map(|it| rules(Direction::Ingress, it));
    inbound.chain(found.ip_permissions_egress().iter().flat_map(|it| rules(Direction::Egress, it))).collect()
}

fn acl(found: &sdk::NetworkAcl) -> Acl {
    let entry = |it: &sdk::NetworkAclEntry| {
        let port = |end: fn(&sdk::PortRange) -> Option<i32>| it.port_range().and_then(end).map(i64::from);
        Some(AclEntry {
            number: it.rule_number()?.try_into().ok()?,
            direction: if it.egress() == Some(true) { Direction::Egress } else { Direction::Ingress },
            allow: it.rule_action() == Some(&sdk::RuleAction::Allow),
            traffic: Traffic::parse(it.protocol()?, port(sdk::PortRange::from), port(sdk::PortRange::to)),
            cidr: net(it.cidr_block()).or(net(it.ipv6_cidr_block()))?,
        })
    };
    Acl {
        subnets: found.associations().iter().map(|it| id(it.subnet_id())).collect(),
        entries: Ok(found.entries().iter().filter_map(entry).collect()),
    }
}

fn endpoint(found: &sdk::VpcEndpoint, region: &Region) -> Option<VpcEndpoint> {
    // EC2 spells these in lower case, and its model does not.
    let works =
        ["available", "pending"].iter().any(|state| found.state().is_some_and(|own| own.as_str().eq_ignore_ascii_case(state)));
    works.then(|| VpcEndpoint {
        service: VpcEndpoint::service_of(found.service_name().unwrap_or_default(), region),
        gateway: found.vpc_endpoint_type() == Some(&sdk::VpcEndpointType::Gateway),
        private_dns: found.private_dns_enabled() == Some(true),
        subnets: ids(found.subnet_ids()),
        security_groups: found.groups().iter().map(|group| id(group.group_id())).collect(),
        route_tables: ids(found.route_table_ids()),
        policy: found.policy_document().and_then(Policy::parse),
    })
}

fn prefix_lists_in(network: &Network) -> Vec<PrefixListId> {
    let of_routes =
        network.route_tables.iter().flatten().flat_map(|(_, table)| table.routes.iter().flatten()).map(|route| &route.to);
    let of_rules = network.security_groups.iter().flatten().flat_map(|(_, rules)| rules.iter().flatten()).map(|rule| &rule.peer);
    of_routes.chain(of_rules).filter_map(|peer| if let Peer::PrefixList(id) = peer { Some(id.clone()) } else { None }).collect()
}

async fn prefix_list(aws: &Aws, id: &PrefixListId) -> Seen<Option<PrefixList>> {
    let (lists, entries) = join!(
        all!(aws, "ec2:DescribeManagedPrefixLists", aws.ec2.describe_managed_prefix_lists().prefix_list_ids(id.as_str())),
        all!(aws, "ec2:GetManagedPrefixListEntries", aws.ec2.get_managed_prefix_list_entries().prefix_list_id(id.as_str())),
    );
    let list = lists
        .or_absent()?
        .into_iter()
        .flatten()
        .next()
        .ok_or_else(|| Gap::hidden(format!("the prefix list {id} is not visible")))?;
    let is_of_aws = list.owner_id().is_some_and(|owner| owner.eq_ignore_ascii_case("aws"));
    let service = is_of_aws.then(|| VpcEndpoint::service_of(list.prefix_list_name().unwrap_or_default(), &aws.region));
    Ok(Some(PrefixList { service, cidrs: entries?.iter().filter_map(|entry| net(entry.cidr())).collect() }))
}
