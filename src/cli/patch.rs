//! `eksfix patch`.

use super::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> anyhow::Result<Exit> {
    anyhow::bail!("not built yet")
}
