//! `apply` and `plan`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use stackfleet_domain::access::PermissionModel;
use stackfleet_proto::v1::{self, ApplyStackSetRequest, StackSetSpec};

use super::follow::{self, Followed};
use super::starting::{self, Answer, Starting};
use crate::args::{ManifestFlags, OperationFlags, PreferenceFlags};
use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::input::{files, manifest};
use crate::output::{self, Report};

const MAX_PLAN_BYTES: usize = 256 << 20;

#[derive(Clone)]
struct Manifest {
    path: PathBuf,
    request: ApplyStackSetRequest,
    flags: OperationFlags,
}

/// The part of a saved plan that `apply` needs.
#[derive(Deserialize)]
struct Saved {
    plans: Vec<SavedPlan>,
}

#[derive(Deserialize)]
struct SavedPlan {
    stack_set: String,
    fingerprint: String,
}

impl Manifest {
    fn read(client: &Client, path: &Path, prune: bool, mut flags: OperationFlags) -> Result<Self> {
        let (request, preferences) = manifest::read(path)?;
        if flags.preferences != PreferenceFlags::default() {
            flags.preferences = flags.preferences.or(preferences);
        }
        Ok(Self {
            path: path.to_owned(),
            request: ApplyStackSetRequest { scope: client.scope(), prune, ..request },
            flags,
        })
    }

    /// The sets that it names in `depends_on`, or takes outputs from.
    fn needs(&self) -> impl Iterator<Item = &str> {
        let spec = self.request.spec.iter();
        let values = spec.clone().filter_map(|spec| spec.parameters.as_ref()).flat_map(|changes| &changes.values);
        let values = values.chain(self.request.targets.iter().flat_map(|rule| &rule.parameters));
        let named = spec.filter_map(|spec| spec.depends_on.as_ref()).flat_map(|sets| &sets.stack_sets);
        named.chain(values.filter_map(|value| Some(&value.from_output.as_ref()?.stack_set))).map(String::as_str)
    }

    fn dependencies(&mut self) -> &mut Vec<String> {
        &mut self.request.spec.get_or_insert_default().depends_on.get_or_insert_default().stack_sets
    }

    /// Auto-deployment must take a set to a new account after those whose outputs it takes.
    fn depend_on_sources(&mut self) {
        let given = match self.request.spec.as_ref().map(StackSetSpec::permission_model) {
            Some(v1::PermissionModel::SelfManaged) => Some(PermissionModel::SelfManaged),
            Some(v1::PermissionModel::ServiceManaged) => Some(PermissionModel::ServiceManaged),
            Some(v1::PermissionModel::Unspecified) | None => None,
        };
        let names_units = self.request.targets.iter().any(|rule| !rule.ous.is_empty());
        if PermissionModel::of_manifest(given, names_units) == Some(PermissionModel::ServiceManaged) {
            *self.dependencies() =
                self.needs().map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect();
        }
    }

    async fn send(&self, client: &mut Client) -> Result<Answer> {
        starting::send(client, &self.flags, self.request.clone()).await.map_err(|error| error.in_file(&self.path))
    }
}

/// Each after those that it needs, and otherwise as they were named.
fn read_in_order(client: &Client, given: &ManifestFlags, flags: &OperationFlags) -> Result<Vec<Manifest>> {
    let mut waiting = Vec::<Manifest>::new();
    for path in &given.paths {
        let mut manifest = Manifest::read(client, path, given.prune, flags.clone())?;
        manifest.depend_on_sources();
        if let Some(other) = waiting.iter().find(|other| other.request.name == manifest.request.name) {
            return Err(files::problem_in(path, format!("{} is for the same set", other.path.display())));
        }
        waiting.push(manifest);
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_free = |one: &Manifest| !one.needs().any(|name| waiting.iter().any(|other| other.request.name == name));
        let Some(index) = waiting.iter().position(is_free) else {
            let names: Vec<_> = waiting.iter().map(|one| one.request.name.as_str()).collect();
            return Err(Error::refused(format!("there is a cycle in the dependencies of {}", names.join(", "))));
        };
        ordered.push(waiting.remove(index));
    }
    Ok(ordered)
}

/// Each is planned against the sets as they are now, so a dependency on one that is new is left out.
async fn plan_each(client: &mut Client, manifests: &[Manifest]) -> Result<Answer> {
    let mut all = Answer::default();
    for mut manifest in manifests.iter().cloned() {
        let is_changed = |name: &str| all.plans.iter().any(|plan| plan.stack_set == name && !plan.groups.is_empty());
        let earlier = manifest.needs().find(|name| is_changed(name)).map(str::to_owned);
        manifest
            .dependencies()
            .retain(|name| !all.plans.iter().any(|plan| plan.creates_set && plan.stack_set == *name));
        manifest.flags.dry_run = true;
        let mut answer = manifest.send(client).await?;
        let caveat = earlier
            .map(|name| format!("what {name}, which goes first, will give it; this plan is for how things stand now"));
        answer.plans.iter_mut().for_each(|plan| plan.caveats.extend(caveat.clone()));
        all.plans.extend(answer.plans);
        all.notices.extend(answer.notices);
    }
    Ok(all)
}

pub async fn plan(
    client: &mut Client,
    given: &ManifestFlags,
    flags: OperationFlags,
    save: Option<&Path>,
) -> Result<Report> {
    let answer = plan_each(client, &read_in_order(client, given, &flags)?).await?;
    if let Some(path) = save {
        let written = std::fs::write(path, format!("{:#}\n", starting::as_json(&answer)));
        written.map_err(|cause| Error::failed(format!("cannot write {}: {cause}", path.display())))?;
    }
    Ok(starting::planned(answer))
}

pub async fn apply(
    client: &mut Client,
    given: &ManifestFlags,
    flags: OperationFlags,
    saved: Option<&Path>,
) -> Result<Report> {
    if flags.dry_run {
        return plan(client, given, flags, None).await;
    }
    let mut manifests = read_in_order(client, given, &flags)?;
    let is_several = manifests.len() > 1;
    if is_several && flags.detach {
        return Err(Error::refused("--detach takes one manifest: with several, each waits for the one before it"));
    }
    let fingerprints = saved.map(|path| read_fingerprints(path, &manifests)).transpose()?;
    if let [manifest] = &mut manifests[..] {
        manifest.request.options().plan_fingerprint = fingerprints.into_iter().flatten().map(|(_, one)| one).collect();
        let answer = manifest.send(client).await?;
        return follow::conclude(client, &flags, answer.operations, answer.notices).await;
    }
    // So that a refusal comes before any change. Once one has been applied, the others' plans may rightly differ.
    let plans = plan_each(client, &manifests).await?.plans;
    if let Some(stale) =
        plans.iter().find(|plan| fingerprints.as_ref().is_some_and(|saved| saved[&plan.stack_set] != plan.fingerprint))
    {
        return Err(Error::refused(format!("{}: {}", stale.stack_set, stackfleet_domain::refusal::Refusal::PlanStale)));
    }
    // Stacks are deleted last, and in the opposite order.
    let deploying = manifests
        .iter()
        .cloned()
        .map(|one| Manifest { request: ApplyStackSetRequest { prune: false, ..one.request }, ..one });
    let pruning = manifests
        .iter()
        .rev()
        .filter(|_| given.prune)
        .cloned()
        .map(|one| Manifest { flags: one.flags.unnamed(), ..one });
    let (mut followed, mut notices) = (Vec::<Followed>::new(), Vec::new());
    for manifest in deploying.chain(pruning) {
        if followed.iter().any(|one| one.exit() == Exit::Failed) {
            output::warn(format!("{} and those after it were not applied", manifest.path.display()));
            break;
        }
        let answer = manifest
            .send(client)
            .await
            .map_err(|error| if followed.is_empty() { error } else { Error { exit: Exit::Failed, ..error } })?;
        answer.notices.iter().for_each(output::notice);
        notices.extend(answer.notices);
        followed.extend(follow::all(client, false, answer.operations).await?);
    }
    let headline =
        if followed.is_empty() { "unchanged: the sets and their instances already match the manifests" } else { "" };
    let fields = json!({ "unchanged": followed.is_empty(), "notices": notices });
    Ok(follow::report(followed, headline.to_owned(), fields))
}

/// By the set's name.
fn read_fingerprints(path: &Path, manifests: &[Manifest]) -> Result<BTreeMap<String, String>> {
    let saved: Saved = serde_json::from_str(&files::read_text(path, MAX_PLAN_BYTES)?)
        .map_err(|cause| files::problem_in(path, format!("it is not a plan that `plan --save` wrote: {cause}")))?;
    let saved: BTreeMap<_, _> = saved.plans.into_iter().map(|plan| (plan.stack_set, plan.fingerprint)).collect();
    let is_planned = |one: &Manifest| saved.get(&one.request.name).is_some_and(|fingerprint| !fingerprint.is_empty());
    if saved.len() != manifests.len() || !manifests.iter().all(is_planned) {
        return Err(files::problem_in(path, "it is a plan for other manifests"));
    }
    Ok(saved)
}
