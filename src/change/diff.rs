//! Shows changes as a diff of the documents that they edit.

use itertools::Itertools;
use similar::TextDiff;

use super::{Change, Item, Target};
use crate::analysis::membership::map_roles;
use crate::formats::text::printable;
use crate::world::*;

/// Makes the changes in the World, and gives the diff of what they did to it.
pub fn simulate_with_diff(changes: &[Change], world: &mut World) -> Seen<String> {
    let targets = changes.iter().map(|change| &change.target).sorted_by_key(|target| changes.iter().position(|it| it.target == **target));
    let before: Vec<_> = targets.dedup().map(|target| Ok((target, document(target, world)?))).collect::<Seen<_>>()?;
    changes.iter().try_for_each(|change| change.simulate(world))?;
    let mut lines = Vec::new();
    for (target, before) in before {
        let (diff, name) = (TextDiff::from_lines(before, document(target, world)?), printable(&target.to_string()));
        lines.extend([format!("--- {name}"), format!("+++ {name}")]);
        for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
            lines.extend((index > 0).then(|| " …".to_owned()));
            let changed = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
            lines.extend(changed.map(|line| format!("{}{}", line.tag(), printable(line.to_string_lossy().trim_end()))));
        }
    }
    Ok(lines.iter().map(|line| format!("{line}\n")).collect())
}

fn document(target: &Target, world: &World) -> Seen<String> {
    let lines = match target {
        Target::Trust(role) => vec![world.iam.identities.existing(role)?.trust.as_ref()?.pretty()],
        Target::AwsAuth => map_roles(world)?.lines().map(str::to_owned).collect(),
        Target::Endpoint => {
            let endpoint = world.cluster()?.endpoint.as_ref()?;
            let cidrs = endpoint.cidrs.iter().flatten().map(|cidr| format!("  - {cidr}"));
            [format!("endpointPrivateAccess: {}", endpoint.private), "publicAccessCidrs:".into()].into_iter().chain(cidrs).collect()
        }
        _ => {
            let line = |item: Item| match &item {
                Item::InlinePolicy { document, .. } => format!("{}:\n  {}", printable(&item.to_string()), document.pretty().replace('\n', "\n  ")),
                _ => printable(&item.to_string()),
            };
            target.items(world)?.into_iter().map(line).collect()
        }
    };
    Ok(lines.iter().map(|line| format!("{line}\n")).collect())
}
