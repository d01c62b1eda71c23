//! Tries a proposal on the World, and makes it a fix only if it clears its finding and breaks nothing.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Fix, Rating};
use crate::change::{Change, Diff, Item, Risk, Target, guard};
use crate::rules::{self, Check, Diagnosis, Finding, Proposal, diagnose_around};
use crate::world::*;

/// One hop can stop a flow in several ways, each of which shows once the one before is mended.
const MAX_EXTENSIONS: usize = 8;

pub struct Trial {
    finding: Finding,
    /// None where a fix can reach groups other than the finding's.
    scope: Option<BTreeSet<GroupName>>,
    before: Diagnosis,
}

/// The changes that are in the World at the moment, and why they are risky.
#[derive(Default)]
struct Made {
    changes: Vec<Change>,
    reasons: Vec<String>,
    diff: Diff,
}

impl Trial {
    /// None if the finding no longer holds.
    pub fn new(world: &World, finding: &Finding) -> Option<Self> {
        let reroutes =
            finding.proposals.iter().flat_map(|proposal| &proposal.changes).flat_map(Change::items).any(Item::reroutes);
        let scope = (!reroutes).then(|| finding.groups.clone());
        let before = diagnose_around(world, scope.as_ref(), finding);
        Some(Self { finding: before.find(finding)?.clone(), scope, before })
    }

    pub fn proposals(&self) -> &[Proposal] {
        &self.finding.proposals
    }

    /// Leaves the World as it was.
    pub fn run(&self, world: &mut World, proposal: &Proposal, created: &BTreeSet<Symbol>) -> Result<Fix, String> {
        let (mut made, aws_auth) = (Made::default(), world.kubernetes.aws_auth.clone());
        let outcome =
            self.extend_until_clear(world, proposal, &mut made).and_then(|()| made.diff.finish(world).map_err(|gap| gap.reason));
        // Text is put back as it was, which editing it again would not always do.
        world.kubernetes.aws_auth = aws_auth;
        made.changes
            .iter()
            .rev()
            .filter(|change| change.target != Target::AwsAuth)
            .try_for_each(|change| change.reversed().simulate(world))
            .map_err(|gap| gap.reason)?;
        let Made { changes, reasons, .. } = made;
        let own = changes.iter().flat_map(Change::creates).collect_vec();
        let all_exist = changes.iter().flat_map(Change::symbols).all(|symbol| created.contains(&symbol) || own.contains(&symbol));
        Ok(Fix {
            id: format!("{}:{}", proposal.name, self.finding.short_subject()),
            risk: Rating::given(&reasons),
            title: proposal.title.clone(),
            reasons: reasons.into_iter().unique().collect(),
            diff: outcome?,
            applicable: all_exist && !world.scope.is_planned(),
            owners: changes.iter().filter_map(|change| change.target.owner(world)).collect(),
            changes,
        })
    }

    fn extend_until_clear(&self, world: &mut World, proposal: &Proposal, made: &mut Made) -> Result<(), String> {
        let mut next = proposal.changes.clone();
        for _ in 0..MAX_EXTENSIONS {
            next.into_iter().try_for_each(|change| made.make(change, world))?;
            let after = diagnose_around(world, self.scope.as_ref(), &self.finding);
            let Some(again) = after.find(&self.finding).filter(|again| again.severity >= self.finding.severity) else {
                return self.breakage(&after).map_or(Ok(()), Err);
            };
            let more = again.proposals.iter().filter(|more| more.name == proposal.name).flat_map(|more| &more.changes);
            next = more.filter(|change| !made.changes.contains(change)).cloned().collect();
            if next.is_empty() {
                break;
            }
        }
        Err("that would not clear the fault".into())
    }

    /// A fault that was hidden behind this one is no breakage: its check had not passed.
    fn breakage(&self, after: &Diagnosis) -> Option<String> {
        if let Some((group, subnet)) = after.cut_off.difference(&self.before.cut_off).next() {
            return Some(format!("that would cut off the nodes of {group} in {subnet}"));
        }
        let had_passed = |finding: &&Finding| {
            let is_of_path = rules::named(finding.rule).is_ok_and(|rule| matches!(rule.check, Check::Path(_)));
            let tried =
                self.before.skipped.iter().map(|skip| skip.check).chain(self.before.findings.iter().map(|other| other.rule));
            !is_of_path && !tried.into_iter().contains(&finding.rule)
        };
        after
            .findings
            .iter()
            .filter(|finding| finding.is_error())
            .find(had_passed)
            .map(|finding| format!("then {}", finding.title))
    }
}

impl Made {
    fn make(&mut self, change: Change, world: &mut World) -> Result<(), String> {
        match guard(&change, world) {
            Risk::Forbidden(why) => return Err(why),
            Risk::Risky(why) => self.reasons.push(why),
            Risk::Safe => {}
        }
        self.diff.simulate(&change, world).map_err(|gap| gap.reason)?;
        self.changes.push(change);
        Ok(())
    }
}
