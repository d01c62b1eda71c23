//! `eksfix apply`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::Exit;
use super::config::Config;
use super::consent::Consent;
use super::output::{Output, Selection, checked_plan};
use super::target::{self, Session, Target, flag};
use super::terminal::{self, Progress};
use super::wait::Wait;
use crate::apply::Writer;
use crate::apply::journal::{self, Journal};
use crate::change::Change;
use crate::cloud::Aws;
use crate::collect;
use crate::formats::file::Document;
use crate::formats::text::{counted, listed};
use crate::plan::{self, Choices, Fix, Plan, Rating, SavedPlan};
use crate::report::{Applied, Format, Report, text};
use crate::world::World;

#[derive(clap::Args, Default)]
#[command(
    after_help = "Examples:\n  eksfix apply --cluster shop\n  eksfix apply --cluster shop --yes --wait\n  eksfix apply plan.json --yes --journal runs/"
)]
pub struct Args {
    /// A plan saved by `eksfix plan --out`
    #[arg(value_name = "PLAN", conflicts_with_all = ["log", "snapshot", "offline", "nodegroup", "caller"])]
    pub saved: Option<PathBuf>,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub output: Output,
}

/// What the user has agreed to.
struct Agreed {
    session: Session,
    plan: Plan,
    plan_id: String,
    fixes: Vec<Fix>,
}

pub async fn run(args: Args) -> Result<Exit> {
    ensure!(args.output.emit.is_none(), "--emit prints the fixes and does not make them. Use `eksfix plan --emit`");
    let config = Config::find()?;
    let choices = args.selection.choices(&config)?;
    args.consent.check(&config)?;
    let Agreed { session, plan, plan_id, fixes } = match &args.saved {
        Some(path) => args.agree_on_saved(path, &choices).await?,
        None => args.agree(choices).await?,
    };
    let (world, flags) = (&session.world, args.target.flags(&session));
    let mut applied = Applied::default();
    let report = Report { world, plan: &plan, flags: &flags, offers_apply: false, applied: None };
    if args.consent.dry_run {
        terminal::note("This is a dry run: nothing is written.");
        return args.output.show(&report);
    }
    let is_text = args.output.format == Format::Text;
    if is_text && args.consent.yes && args.saved.is_none() {
        args.output.show(&report)?;
    }
    let aws = session.aws.as_ref().context("there is no account to write to")?;
    let outcome = args.write(aws, &session, &plan_id, &fixes, &mut applied).await;
    let report = Report { applied: Some(&applied), ..report };
    if !is_text {
        args.output.show(&report)?;
    }
    let undo = applied.run.as_ref().map(|run| {
        format!(
            "`eksfix undo {run}{}{}` takes the run back.",
            flag("journal", args.consent.journal.as_ref().map(|it| it.display())),
            args.target.connection.flags()
        )
    });
    outcome.map_err(|error| {
        anyhow::anyhow!(
            "{error:#}\nBefore that, {} made. {}",
            counted(applied.fixes.len(), "fix was", "fixes were"),
            undo.as_deref().unwrap_or_default()
        )
    })?;

    let is_made = |entry: &&plan::Entry| {
        entry
            .offers()
            .any(|offer| fixes.iter().any(|fix| offer.changes.iter().any(|it| fix.changes.contains(it)) || fix.id == offer.id))
    };
    let left = plan.entries.iter().filter(|entry| args.output.fails_on(entry.finding.severity) && !is_made(entry)).collect_vec();
    let withheld = left
        .iter()
        .filter_map(|entry| entry.fix.as_ref())
        .filter(|fix| fix.applicable && fix.risk == Rating::Risky)
        .map(|fix| &fix.id)
        .collect_vec();
    let mut lines = vec![
        format!("{} made. {}", counted(fixes.len(), "fix was", "fixes were"), undo.unwrap_or_default()).trim_end().to_owned(),
    ];
    lines.extend((!left.is_empty()).then(|| format!("{} left.", counted(left.len(), "finding is", "findings are"))));
    lines.extend(
        (args.consent.yes && !args.consent.allow_risky && !withheld.is_empty())
            .then(|| format!("Withheld as risky: {}. Read why, then add --allow-risky.", listed(withheld))),
    );
    lines.extend(if fixes.is_empty() { Vec::new() } else { report.next_steps() });
    terminal::note(&lines.join("\n"));
    Ok(if !left.is_empty() {
        Exit::Faults
    } else if args.wait.wait {
        args.wait.for_nodes(aws, &session, &plan).await?
    } else if fixes.is_empty() && args.saved.is_none() && plan.is_inconclusive() {
        Exit::Inconclusive
    } else {
        Exit::Clean
    })
}

impl Args {
    async fn agree(&self, choices: Choices) -> Result<Agreed> {
        let (target, consent, history) = (&self.target, &self.consent, self.target.history()?);
        if !consent.dry_run {
            ensure!(
                target.snapshot.is_none() && !target.offline,
                "apply works on the account as it is now. Leave out --snapshot and --offline"
            );
            let is_named = target.cluster.is_some() || history.clusters.len() == 1;
            ensure!(is_named || !consent.yes, "--yes writes only to a cluster that you name. Pass --cluster");
        }
        let mut session = target.open_with(history).await?;
        let mut choices = Choices { groups: target.groups(&session.world)?, ..choices };
        let mut plan = checked_plan(&session.world, &choices)?;
        let flags = target.flags(&session);
        let is_asked = !consent.yes && !consent.dry_run;
        if is_asked {
            terminal::show(&text::overview(&Report {
                world: &session.world,
                plan: &plan,
                flags: &flags,
                offers_apply: false,
                applied: None,
            }));
        }
        let (mut fixes, mut shown) = (Vec::<Fix>::new(), BTreeSet::new());
        while !consent.dry_run
            && let Some(entry) = plan.entries.iter().find(|entry| entry.chosen_fix().is_some_and(|fix| !fixes.contains(fix)))
        {
            if is_asked {
                shown.insert(entry.finding.key());
                terminal::show(&format!("\n{}", text::entry(entry, &flags)));
            }
            let (first, offers) = (entry.fix.clone(), entry.offers().filter(|fix| fix.applicable).collect_vec());
            let picked = consent.choose(&offers)?.cloned();
            if picked != first {
                // What comes after it was planned on the assumption that it is made.
                choices.declined.extend(first.map(|fix| fix.id));
                choices.preferred.extend(picked.as_ref().map(|fix| fix.id.clone()));
                plan = plan::plan(&session.world, &choices);
            }
            fixes.extend(picked);
        }
        let saved = SavedPlan::new(&session.world, &plan, &choices, session.history.clone());
        let mut fixes = plan.fixes().cloned().collect_vec();
        if is_asked {
            let rest = Plan {
                entries: plan.entries.iter().filter(|entry| !shown.contains(&entry.finding.key())).cloned().collect(),
                ..plan.clone()
            };
            terminal::show(&format!(
                "\n{}",
                text::details(&Report { world: &session.world, plan: &rest, flags: &flags, offers_apply: false, applied: None })
            ));
            // The questions may have stood open for any length of time.
            if let Some(aws) = session.aws.as_ref().filter(|_| !fixes.is_empty()) {
                session.world = self.read_again(aws, &session, &saved).await?;
                let (now, _) = saved.review(&session.world, &[])?;
                let is_as_agreed = |fix: &Fix| {
                    fixes.iter().any(|agreed| agreed.id == fix.id && fix.reasons.iter().all(|why| agreed.reasons.contains(why)))
                };
                ensure!(
                    now.iter().all(is_as_agreed),
                    "a fix has become riskier since it was shown. Nothing was written. Run this again"
                );
                fixes = now;
            }
        }
        Ok(Agreed { session, plan, plan_id: saved.id, fixes })
    }

    async fn read_again(&self, aws: &Aws, session: &Session, saved: &SavedPlan) -> Result<World> {
        let mut world = target::read(aws, &session.kube, &saved.home.cluster, &saved.history).await?;
        world.network.stated_egress = self.target.stated_egress();
        Ok(world)
    }

    async fn agree_on_saved(&self, path: &Path, choices: &Choices) -> Result<Agreed> {
        let (saved, connection) = (SavedPlan::load(path)?, &self.target.connection);
        let (home, unusable) = (&saved.home, || format!("cannot apply {}", path.display()));
        ensure!(
            self.target.cluster.as_ref().is_none_or(|name| *name == home.cluster),
            "{}: it is for the cluster {}",
            unusable(),
            home.cluster
        );
        let unknown = listed(choices.only.iter().filter(|id| saved.fixes.iter().all(|fix| fix.id != **id)));
        ensure!(
            unknown.is_empty(),
            "{} has no fix {unknown}. It has {}",
            path.display(),
            listed(saved.fixes.iter().map(|fix| &fix.id))
        );
        let (aws, kube) = (connection.aws(Some(&home.region)).await?, connection.kube());
        home.check_account(&collect::caller(&aws).await?.account(), &aws.region).with_context(unusable)?;
        let mut world = target::read(&aws, &kube, &home.cluster, &saved.history).await?;
        world.network.stated_egress = self.target.stated_egress();
        let (pending, plan) = saved.review(&world, &choices.ignored).with_context(unusable)?;
        let mut fixes = Vec::<Fix>::new();
        for fix in
            pending.into_iter().filter(|fix| !self.consent.dry_run && (choices.only.is_empty() || choices.only.contains(&fix.id)))
        {
            let created = fixes.iter().chain([&fix]).flat_map(|fix| &fix.changes).flat_map(Change::creates).collect_vec();
            if !fix.changes.iter().flat_map(Change::symbols).all(|symbol| created.contains(&symbol)) {
                continue;
            }
            if self.consent.yes && self.output.format == Format::Text {
                terminal::print_styled(&text::fix(&fix, None))?;
            } else if !self.consent.yes {
                terminal::show(&text::fix(&fix, None));
            }
            fixes.extend(self.consent.choose(&[&fix])?.cloned());
        }
        let session = Session { world, aws: Some(aws), kube, history: saved.history.clone() };
        if let Some(aws) = session.aws.as_ref().filter(|_| !self.consent.yes && !fixes.is_empty()) {
            saved.review(&self.read_again(aws, &session, &saved).await?, &choices.ignored).with_context(unusable)?;
        }
        Ok(Agreed { session, plan, plan_id: saved.id, fixes })
    }

    async fn write(&self, aws: &Aws, session: &Session, plan_id: &str, fixes: &[Fix], applied: &mut Applied) -> Result<()> {
        if fixes.is_empty() {
            return Ok(());
        }
        let (folder, caller) = (self.consent.journal.as_deref(), collect::caller(aws).await?);
        let _lock = journal::lock(&caller.account(), folder)?;
        let journal = Journal::begin(folder, plan_id, &session.world, caller)?;
        let progress = Progress::start("Applying");
        let mut writer = Writer {
            aws,
            kube: &session.kube,
            world: session.world.clone(),
            journal,
            status: &|message| progress.update(&message),
        };
        for fix in fixes {
            let outcome = writer.apply(fix).await;
            applied.run = writer.journal.steps.iter().any(|step| step.may_stand()).then(|| writer.journal.run.clone());
            outcome.with_context(|| format!("could not {}", fix.title))?;
            applied.fixes.push(fix.id.clone());
        }
        Ok(())
    }
}
