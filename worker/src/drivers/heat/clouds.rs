//! How to reach OpenStack, from `clouds.yaml` and the `OS_*` variables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use serde::Deserialize;

/// Settings by their names in `clouds.yaml`, with those under `auth` among the rest. It has no `Debug`.
#[derive(Clone, Default)]
pub(super) struct Cloud(BTreeMap<String, String>);

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    clouds: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    auth: BTreeMap<String, String>,
    auth_type: Option<String>,
    interface: Option<String>,
    cacert: Option<String>,
    orchestration_endpoint_override: Option<String>,
}

pub(super) struct Clouds {
    named: BTreeMap<String, Cloud>,
    usual: Cloud,
}

impl Cloud {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// The first that exists, in the places where OpenStack's own clients look.
fn locate(variable: &str, name: &str) -> Option<PathBuf> {
    let home = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".config")));
    let folders = [Some(PathBuf::new()), home.map(|home| home.join("openstack")), Some("/etc/openstack".into())];
    env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| folders.into_iter().flatten().map(|folder| folder.join(name)).find(|path| path.exists()))
}

impl Clouds {
    pub fn load() -> Result<Self, String> {
        let mut named = BTreeMap::<_, Cloud>::new();
        for path in [locate("OS_CLIENT_CONFIG_FILE", "clouds.yaml"), locate("OS_CLIENT_SECURE_FILE", "secure.yaml")]
            .into_iter()
            .flatten()
        {
            let failed = |problem: String| format!("{}: {problem}", path.display());
            let bytes = fs::read(&path).map_err(|error| failed(error.to_string()))?;
            let text = stackfleet_template::decode(&bytes).map_err(|error| failed(error.to_string()))?;
            // The parser's own message could quote a password.
            let file: File = serde_saphyr::from_str(&text)
                .map_err(|error| failed(format!("line {} is malformed", error.location().map_or(1, |at| at.line()))))?;
            for (name, Entry { auth, auth_type, interface, cacert, orchestration_endpoint_override: endpoint }) in
                file.clouds
            {
                let others = [
                    ("auth_type", auth_type),
                    ("interface", interface),
                    ("cacert", cacert),
                    ("orchestration_endpoint_override", endpoint),
                ];
                named
                    .entry(name)
                    .or_default()
                    .0
                    .extend(others.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(auth));
            }
        }
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.to_str()?.strip_prefix("OS_")?.to_lowercase(), value.into_string().ok()?))
        });
        let mut usual = Cloud(variables.collect());
        if let Some(name) = usual.get("cloud") {
            let chosen = named.get(name).ok_or_else(|| format!("OS_CLOUD names {name}, which no clouds.yaml has"))?;
            usual.0.extend(chosen.0.clone());
        }
        Ok(Self { named, usual })
    }

    /// A cloud that is named after the project is its own. An application credential needs one: it fits one project.
    pub fn of_project(&self, project: &str) -> &Cloud {
        self.named.get(project).unwrap_or(&self.usual)
    }
}
