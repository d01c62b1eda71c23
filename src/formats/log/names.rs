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
        let parts =
            ascii!(r"^eksctl-(\w[\w-]*?)-(?:(cluster)|nodegroup-([\w-]+)|fargate|(?:addon|podidentityrole|accessentry)-.+)$");
        let found = parts.captures(name)?;
        Some(Self {
            cluster: found[1].into(),
            group: found.get(3).map(|group| group.as_str().into()),
            is_clusters: found.get(2).is_some(),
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
