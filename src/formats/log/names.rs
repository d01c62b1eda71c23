//! The names that tools make up from the user's.

use crate::world::{ClusterName, GroupName, Id};

/// What the name of one of eksctl's stacks tells.
#[derive(Debug, PartialEq)]
pub struct EksctlStack {
    /// With hyphens for any underscores, which a stack's name cannot hold.
    pub cluster: ClusterName,
    pub group: Option<GroupName>,
    /// It holds the control plane.
    pub is_clusters: bool,
}

impl EksctlStack {
    pub fn parse(name: &str) -> Option<Self> {
        // Found without capture groups, which are several times slower, since every failure in a log asks.
        let rest = name.strip_prefix("eksctl-").filter(|rest| ascii!(r"^\w[\w-]*$").is_match(rest))?;
        let kind = ascii!(r"-(?:cluster$|fargate$|(?:nodegroup|addon|podidentityrole|accessentry)-.)").find(rest)?;
        let (cluster, kind) = rest.split_at(kind.start());
        Some(Self {
            cluster: cluster.into(),
            group: kind.strip_prefix("-nodegroup-").map(Into::into),
            is_clusters: kind == "-cluster",
        })
    }

    pub fn belongs_to(&self, cluster: &ClusterName) -> bool {
        self.cluster.as_str() == cluster.as_str().replace('_', "-")
    }
}

/// A name without the timestamp and counter that Terraform's `name_prefix` appends.
pub fn stem(name: &str) -> &str {
    ascii!(r"-?20\d{16}[\da-f]{8}$").find(name).filter(|found| found.start() > 0).map_or(name, |found| &name[..found.start()])
}
