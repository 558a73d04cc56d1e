//! The organization as text for people.

use std::collections::HashMap;

use stackfleet_proto::v1::{Account, AccountStatus, Organization};

use super::one_line;
use super::text::facts;

pub fn access(organization: &Organization) -> String {
    let delegates = organization.delegated_administrators.as_ref().map(|delegates| delegates.accounts.join(", "));
    facts([
        ("Management account", organization.management_account.clone()),
        ("Trusted access", if organization.trusted_access { "on" } else { "off" }.to_owned()),
        ("Delegated administrators", delegates.unwrap_or_default()),
        ("Accounts", organization.accounts.len().to_string()),
    ])
}

/// Each unit's children, as their ids and their lines.
type Children<'a> = HashMap<&'a str, Vec<(&'a str, String)>>;

pub fn draw(organization: &Organization) -> String {
    let mut children = Children::new();
    for account in &organization.accounts {
        children.entry(&account.parent).or_default().push((&account.id, account_line(account)));
    }
    for unit in &organization.units {
        children.entry(&unit.parent).or_default().push((&unit.id, format!("{}  {}", unit.id, unit.name)));
    }
    let mut text = format!("{}\n", organization.root);
    draw_below(&organization.root, "", &mut children, &mut text);
    text
}

fn account_line(account: &Account) -> String {
    let status = (account.status() == AccountStatus::Suspended).then(|| "SUSPENDED".to_owned());
    let tags = account.tags.iter().map(|(key, value)| format!("{key}={value}"));
    let parts = [account.id.clone(), account.name.clone()].into_iter().chain(status).chain(tags);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
}

fn draw_below(id: &str, indent: &str, children: &mut Children<'_>, text: &mut String) {
    let below = children.remove(id).unwrap_or_default();
    for (index, (child, line)) in below.iter().enumerate() {
        let (branch, trunk) = if index + 1 == below.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        text.extend([indent, branch, one_line(line).trim_end(), "\n"]);
        draw_below(child, &format!("{indent}{trunk}"), children, text);
    }
}
