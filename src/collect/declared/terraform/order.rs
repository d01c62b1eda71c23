//! What Terraform finishes before it starts on a resource.

use std::collections::HashSet;

use super::address::{Call, steps};
use super::plan::{Instance, Plan};
use super::resource::Resource;

/// Whether the resource waits for one of the others, through `depends_on` or a direct reference, however many hops away.
pub fn waits_for(resource: Resource, others: &[Resource]) -> bool {
    let plan = resource.plan;
    let wanted: HashSet<_> = others.iter().map(|other| other.address.as_str()).collect();
    let (mut pending, mut asked) = (vec![resource.instance], HashSet::new());
    while let Some(instance) = pending.pop() {
        if wanted.contains(instance.address.as_str()) {
            return true;
        }
        let module = instance.module.as_slice();
        let own = plan.block(instance).into_iter().flat_map(|block| {
            let expressions = block.expressions.as_object().into_iter().flat_map(|all| all.values());
            let references = expressions.filter_map(|it| it["references"].as_array()).flatten().filter_map(|it| it.as_str());
            // An output waits only for what it refers to, not for its whole module.
            references.filter(|it| !it.starts_with("module.")).chain(block.depends_on.iter().map(String::as_str))
        });
        let of_calls = (1..=module.len()).flat_map(|depth| {
            let depends_on = plan.call(&module[..depth]).into_iter().flat_map(|call| &call.depends_on);
            depends_on.map(move |reference| (&module[..depth - 1], reference.as_str()))
        });
        for (module, reference) in own.map(|reference| (module, reference)).chain(of_calls) {
            if asked.insert((module, reference)) {
                pending.extend(referred_to(plan, module, reference));
            }
        }
    }
    false
}

fn referred_to<'p>(plan: &'p Plan, module: &[Call], reference: &str) -> &'p [Instance] {
    match &steps(reference)[..] {
        [root, call] if root == "module" => plan.instances_below(module, call),
        [root, kind, name, ..] if root == "data" => plan.instances_of(module, &format!("data.{kind}.{name}")),
        [kind, name, ..] => plan.instances_of(module, &format!("{kind}.{name}")),
        _ => &[],
    }
}
