//! Failed and deleted CloudFormation stacks.

use crate::cloud::Aws;
use crate::world::*;

pub struct Stacks;

pub async fn read(_aws: &Aws, _cluster: &ClusterName, _named: &[String]) -> Stacks {
    Stacks
}

impl Stacks {
    pub fn fill(self, _world: &mut World) {}
}
