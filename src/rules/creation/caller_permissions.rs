use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::evidence::{Evidence, Subject};
use super::quoting;
use crate::analysis::caller::{self, Call};
use crate::analysis::iam::{UNKNOWN, Verdict};
use crate::change::Item;
use crate::formats::policy;
use crate::formats::text::{listed, some_of, unused_name};
use crate::rules::{Check, Context, Finding, Rule, Stage};
use crate::world::*;

pub const RULE: Rule = Rule {
    id: "caller-permissions",
    stage: Stage::ControlPlane,
    title: "Whoever ran the creation lacks permissions for it",
    explanation: "A creation stops at its first denied call, so permissions are usually found one failed run at a time. eksfix \
        evaluates every call of the creation against the caller's policies, and gives the missing ones as one inline policy. That \
        widens the caller's rights, so the fix is always risky. The caller is `--caller`, else the one that the log names, else you.",
    check: Check::Cluster(|context| Evidence::weigh(context, check)),
};

fn check(context: &Context, evidence: &Evidence) -> Vec<Finding> {
    let world = context.world;
    let subject = Subject::of(world);
    let permissions = context.unless_unseen(subject.permissions.as_ref().map_err(Gap::from));
    let decide = |(action, resource): &Call| context.unless_unseen(permissions?.decide(action, resource));
    let open = evidence.denials.iter().filter(|(_, denial)| denial.barrier.is_none());
    let (own, of_others): (Vec<_>, Vec<_>) = open.partition(|(_, denial)| subject.is(denial));
    let mut findings = Vec::new();
    for (failure, denial) in of_others {
        let who = denial.principal.as_ref().map(|arn| arn.principal().to_string()).unwrap_or_default();
        let finding = Finding::error(&who, format!("{who} may not call {}", denial.action));
        findings.push(quoting(
            finding.advice(format!("Grant it this:\n{}", granting(&[caller::retried(world, denial)]).pretty())),
            failure,
        ));
    }

    // A call that was refused has failed whatever condition its grant has.
    let still_refused =
        |call: &Call| !matches!(decide(call), Some(Verdict::Allowed | Verdict::Barred(_))) && !is_granted(world, call);
    let refused = own.iter().map(|(_, denial)| caller::retried(world, denial)).filter(still_refused).collect_vec();
    let foreseen = caller::calls(world).into_iter().filter(|call| decide(call) == Some(Verdict::NotGranted)).collect_vec();
    let missing = refused.iter().chain(&foreseen).cloned().collect_vec();
    let actions = missing.iter().map(|(action, _)| action.clone()).unique().collect_vec();
    if missing.is_empty() {
        return findings;
    }
    let (document, title) = (granting(&missing), format!("{} may not call {}", subject.name, some_of(&actions)));
    let mut finding = Finding::error(&subject.name, title)
        .likely_if(refused.is_empty())
        .warning_if(refused.is_empty() && !evidence.is_explained_by(world, &actions))
        .evidence_all((!foreseen.is_empty()).then(|| format!("The creation calls, and no policy grants, {}.", listed(&actions))));
    finding = evidence.failures.iter().fold(finding, |finding, failure| quoting(finding, failure));
    let principal = caller::readable(world).filter(|it| permissions.is_some() && !it.name().starts_with("AWSReservedSSO_"));
    findings.push(match principal {
        Some(principal) => {
            let name = free_name(world, &principal);
            let title = format!("grant {principal} what the creation calls");
            finding.fix("grant-caller", title, [Item::InlinePolicy { principal, name, document }])
        }
        None if subject.name.contains("AWSReservedSSO_") => finding.advice(format!(
            "IAM cannot edit this role. Add this to the inline policy of its permission set in IAM Identity Center:\n{}",
            document.pretty()
        )),
        None => finding.advice(format!("Grant it this:\n{}", document.pretty())).advice(
            "A run stops at its first denial, so more may be missing. With --caller and access to IAM, eksfix lists them all.",
        ),
    });
    findings
}

fn policy_name(world: &World) -> String {
    format!("eksfix-create-{}", world.scope.cluster)
}

fn inline<'w>(world: &'w World, principal: &Principal) -> Option<&'w BTreeMap<String, Policy>> {
    world.iam.identities.existing(principal).ok()?.inline.as_ref().ok()
}

/// An earlier fix keeps its policy.
fn free_name(world: &World, principal: &Principal) -> String {
    unused_name(&policy_name(world), "-", |name| inline(world, principal).is_some_and(|taken| taken.contains_key(name)))
}

/// Whether a fix of this rule grants it, under a condition that it chose to fit.
fn is_granted(world: &World, (action, _): &Call) -> bool {
    let policies = caller::readable(world).and_then(|principal| inline(world, &principal)).into_iter().flatten();
    let mut statements =
        policies.filter(|(name, _)| name.starts_with(&policy_name(world))).flat_map(|(_, policy)| policy.statements());
    statements.any(|it| it.get("Condition").is_some() && policy::strings(&it["Action"]).contains(&action.as_str()))
}

/// Passing any role, or attaching any policy to any role, would make the caller an administrator.
fn condition(action: &str, resource: &str) -> Option<Value> {
    let partition = resource.strip_suffix(":role/*")?.split(':').nth(1)?;
    let policies = ["AmazonEKS*", "AmazonEC2ContainerRegistry*", "AmazonSSMManagedInstanceCore"];
    match action {
        "iam:PassRole" => Some(json!({"StringLike": {"iam:PassedToService": ["eks*.amazonaws.com", "ec2.amazonaws.com*"]}})),
        "iam:AttachRolePolicy" | "iam:DetachRolePolicy" => {
            Some(json!({"ArnLike": {"iam:PolicyARN": policies.map(|name| format!("arn:{partition}:iam::aws:policy/{name}"))}}))
        }
        _ => None,
    }
}

/// One statement for each resource.
fn granting(calls: &[Call]) -> Policy {
    let calls = calls.iter().map(|(action, resource)| (action, resource.replace(UNKNOWN, "*"))).unique().collect_vec();
    let is_covered = |action: &String, resource: &String| {
        calls.iter().any(|(same, wider)| *same == action && wider != resource && WildMatch::new(wider).matches(resource))
    };
    let mut by_resource = BTreeMap::<_, (BTreeSet<_>, _)>::new();
    for (action, resource) in calls.iter().filter(|(action, resource)| !is_covered(action, resource)) {
        let condition = condition(action, resource);
        by_resource
            .entry((resource, condition.as_ref().map(Value::to_string)))
            .or_insert((BTreeSet::new(), condition))
            .0
            .insert(*action);
    }
    let statements = by_resource.into_iter().map(|((resource, _), (actions, condition))| {
        let mut statement = policy::allow(&Vec::from_iter(actions), &[resource]);
        if let Some(condition) = condition {
            statement["Condition"] = condition;
        }
        statement
    });
    Policy::of(statements.collect())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::plan::Rating;
    use crate::rules::Confidence;
    use crate::rules::creation::blames_nothing;
    use crate::testing::*;

    pub const DENIED: &str = include_str!("../../../tests/inputs/logs/eksctl-denied.log");
    const UNREAD: &str = "[✖]  AWS::EKS::Cluster/ControlPlane: CREATE_FAILED – \"Attribute 'Arn' does not exist\"";
    const ALL_BUT_IAM: [&str; 3] = ["eks:*", "ec2:*", "cloudformation:*"];

    /// An account with no cluster, in which `builder` may call these and ran what the log tells of.
    pub fn builder(log: &str, actions: &[&str]) -> World {
        let mut world = World { cluster: Ok(None), groups: Vec::new(), ..healthy() }.with_log(log);
        let arn = world.add_role("builder", "ec2.amazonaws.com", &[]);
        world.history.caller.get_or_insert(arn);
        world.inline("builder", "own", policy::allow(actions, &["*"]));
        world
    }

    #[test]
    fn grants_all_that_is_missing_at_once_on_the_clusters_own_roles() {
        let world = builder(DENIED, &ALL_BUT_IAM);
        let fix = cleared(&world, &RULE);
        assert_eq!((fix.risk, fires(&world, &RULE).finding.confidence), (Rating::Risky, Confidence::Certain));
        for expected in ["iam:CreateRole", "iam:PassRole", "iam:CreateServiceLinkedRole", ":role/eksctl-web-*"] {
            assert!(fix.diff.contains(expected), "{expected}: {}", fix.diff);
        }
        assert!(!["ec2:Create", "ServiceRole-", "\"*\""].iter().any(|it| fix.diff.contains(it)), "{}", fix.diff);
    }

    #[test]
    fn a_denial_that_has_since_been_granted_blames_nothing() {
        blames_nothing(&builder(DENIED, &["*"]));
    }

    #[test]
    fn an_unread_attribute_is_likely_only_where_get_role_is_missing() {
        assert_eq!(fires(&builder(UNREAD, &ALL_BUT_IAM), &RULE).finding.confidence, Confidence::Likely);
        blames_nothing(&builder(UNREAD, &[&ALL_BUT_IAM[..], &["iam:GetRole"]].concat()));
    }

    #[test]
    fn a_reader_who_runs_eksfix_is_not_taken_for_the_creator() {
        let world = &builder(UNREAD, &["eks:Describe*", "iam:List*"]);
        blames_nothing(world);
        assert!(planned(world).skipped.iter().any(|skip| skip.gap.reason.contains("--caller")));
    }

    #[test]
    fn roles_of_unknown_name_are_passed_only_to_eks_and_ec2() {
        let log = "Error: creating EKS Cluster (web): operation error EKS: CreateCluster, api error AccessDeniedException: \
            User: arn:aws:sts::111122223333:assumed-role/builder/ci is not authorized to perform: iam:PassRole";
        assert!(cleared(&builder(log, &ALL_BUT_IAM), &RULE).diff.contains("iam:PassedToService"));
    }

    #[test]
    fn a_denial_beside_ready_nodes_is_a_warning() {
        let mut world = healthy();
        world.workers().start(1, true);
        world.add_role("builder", "ec2.amazonaws.com", &[]);
        let log = "Error: creating IAM Role (a): User: arn:aws:iam::111122223333:role/builder is not authorized to perform: iam:CreateRole";
        warns(&world.with_log(log), &RULE);
    }

    #[test]
    fn a_role_of_identity_center_gets_the_policy_as_advice() {
        let entry = fires(&World::of_log(&DENIED.replace("builder", "AWSReservedSSO_Dev_0a1b")), &RULE);
        assert!(entry.fix.is_none() && said(&entry).contains("permission set") && said(&entry).contains("\"iam:CreateRole\""));
    }
}
