//! What a log and failed stacks say of an attempt that went wrong.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct History {
    pub tool: Option<Tool>,
    pub tool_version: Option<Version>,
    /// The clusters that the log names. The one that failed last comes last.
    pub clusters: Vec<ClusterName>,
    pub region: Option<Region>,
    pub kubernetes_version: Option<Version>,
    pub stacks: Vec<String>,
    pub instance_types: Vec<InstanceType>,
    /// eksctl was told `withOIDC: true`.
    pub with_oidc: bool,
    pub failures: Vec<Failure>,
    /// Who ran the creation.
    pub caller: Option<Arn>,
    /// The user named the caller, and so asked for its permissions to be checked.
    pub caller_named: bool,
    /// Why failed stacks could not be looked for.
    pub stacks_gap: Option<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Eksctl,
    Terraform,
    CloudFormation,
    Cdk,
    /// The kubelet or nodeadm.
    Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// `the log`, or a stack.
    pub source: String,
    /// A logical id or a Terraform address.
    pub resource: Option<String>,
    pub group: Option<GroupName>,
    /// On one line, and without credentials.
    pub message: String,
    pub denied: Vec<Denial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    pub action: String,
    pub resource: Option<Arn>,
    /// The layer that refused, where granting more would not help.
    pub barrier: Option<String>,
}
