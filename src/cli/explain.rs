//! `eksfix explain`.

use anyhow::Result;

use super::{Exit, terminal};
use crate::report::manual;
use crate::rules;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  eksfix explain public-cidrs-block-nodes")]
pub struct Args {
    /// The id in a finding's square brackets
    rule: Option<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let rule = args.rule.as_deref().map(rules::named).transpose()?;
    terminal::print(&rule.map_or_else(manual::index, manual::page)).map(|()| Exit::Clean)
}
