//! Asks a person at a terminal before many stacks are deleted. Scripts are never asked.

use std::io::{self, IsTerminal, Write};

use stackfleet_proto::v1::Plan;

use super::starting::{self, Starting};
use crate::args::OperationFlags;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::output::plan::deleted_stacks;

/// Deleting more stacks than this, in one command, needs a yes.
const FEW_STACKS: u32 = 10;

fn is_wanted(flags: &OperationFlags) -> bool {
    !flags.dry_run && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Plans a request that may delete stacks, and asks if they are many.
pub async fn request(client: &mut Client, flags: &OperationFlags, request: &impl Starting) -> Result<()> {
    if !is_wanted(flags) {
        return Ok(());
    }
    let mut planning = flags.clone();
    planning.dry_run = true;
    plans(flags, &starting::send(client, &planning, request.clone()).await?.plans).await
}

/// Asks if the plans delete many stacks. What `protect` will refuse anyway is not worth a question.
pub async fn plans(flags: &OperationFlags, plans: &[Plan]) -> Result<()> {
    let count: u32 = plans.iter().map(deleted_stacks).sum();
    // Someone who gives `--allow-deletes` has said how many they mean.
    let meant = flags.allowance.allow_deletes.unwrap_or(0).max(FEW_STACKS);
    if !is_wanted(flags) || count <= meant || plans.iter().any(|plan| !plan.objections.is_empty()) {
        return Ok(());
    }
    let sets: Vec<_> =
        plans.iter().filter(|plan| deleted_stacks(plan) > 0).map(|plan| plan.stack_set.as_str()).collect();
    let _ = write!(io::stderr(), "This deletes {count} stacks of {}. Type yes to go on: ", sets.join(", "));
    // A thread of its own, because the runtime would wait for a blocking task after Ctrl-C.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next()));
    match answer.await {
        Ok(Some(Ok(line))) if line.trim().eq_ignore_ascii_case("yes") => Ok(()),
        _ => Err(Error::refused(format!("nothing was changed; to skip the question, give --allow-deletes {count}"))),
    }
}
