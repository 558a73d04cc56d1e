//! Reads a request's flat keys, such as `Tags.member.1.Key`, into types.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use super::fault::Fault;

const MAX_KEYS: usize = 200_000;
const MAX_INDEX: u32 = 100_000;
const MAX_DEPTH: usize = 8;

/// A tree whose leaves are all text.
pub(super) struct Fields(Map<String, Json>);

impl Fields {
    pub fn parse(parts: [&[u8]; 2]) -> Result<Self, Fault> {
        let mut root = Map::new();
        let pairs = parts.into_iter().flat_map(|part| part.split(|byte| *byte == b'&')).filter(|pair| !pair.is_empty());
        for (count, pair) in pairs.enumerate() {
            let (key, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=').unwrap_or(pair.len()));
            let (key, value) = (decode(key)?, decode(value.get(1..).unwrap_or_default())?);
            if count >= MAX_KEYS || key.split('.').nth(MAX_DEPTH).is_some() {
                return Err(Fault::invalid(format!("a request may have {MAX_KEYS} keys, of {MAX_DEPTH} parts each")));
            }
            let twice = || Fault::invalid(format!("{key} is given twice, or both as a value and with members"));
            let (mut path, mut node) = (key.split('.'), &mut root);
            let leaf = path.next_back().unwrap_or_default();
            for part in path {
                node = node.entry(part).or_insert_with(|| Map::new().into()).as_object_mut().ok_or_else(twice)?;
            }
            node.insert(leaf.to_owned(), value.into()).map_or(Ok(()), |_| Err(twice()))?;
        }
        Ok(Self(root))
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.get(name)?.as_str()?;
        self.0.remove(name)?.as_str().map(str::to_owned)
    }

    /// Moves these members out, so that what actions have in common is read once.
    pub fn split_off(&mut self, names: &[&str]) -> Self {
        Self(names.iter().filter_map(|name| self.0.remove_entry(*name)).collect())
    }

    /// `T` must deny unknown fields: one that would have no effect is refused by name.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Fault> {
        serde_path_to_error::deserialize(Json::Object(self.0)).map_err(|error| {
            let (path, problem) = (error.path().to_string(), error.inner().to_string());
            Fault::invalid(match problem.split('`').collect::<Vec<_>>()[..] {
                ["missing field ", name, ..] => {
                    format!("{}: it is required", format!("{path}.{name}").trim_start_matches('.'))
                }
                ["unknown field ", ..] => format!("{path}: Stackfleet does not support this field"),
                // A list's item has been read by itself, and its path goes on from the list's.
                _ if problem.starts_with("member.") => format!("{path}.{problem}"),
                // Serde's own message would quote the value, which may be a secret.
                _ if problem.starts_with("invalid type") => format!("{path}: it has the wrong shape"),
                _ => format!("{path}: {problem}"),
            })
        })
    }
}

/// Unlike a lenient decoder, it never puts a replacement character into a template.
fn decode(text: &[u8]) -> Result<String, Fault> {
    let spaced: Vec<_> = text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    let decoded = percent_encoding::percent_decode(&spaced).decode_utf8();
    decoded.map(String::from).map_err(|_| Fault::new(400, "MalformedQueryString", "the request is not UTF-8"))
}

/// A number or a boolean.
#[derive(Clone, Copy)]
pub(super) struct Text<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.to_lowercase().parse().map(Self).map_err(D::Error::custom)
    }
}

/// An empty one is sent as its bare key.
pub(super) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let malformed = || D::Error::custom(format!("a list's items are member.1 to member.{MAX_INDEX}"));
        let members = match Json::deserialize(deserializer)? {
            Json::String(text) if text.is_empty() => Map::new(),
            Json::Object(mut list) if list.len() == 1 => {
                std::mem::take(list.get_mut("member").and_then(Json::as_object_mut).ok_or_else(malformed)?)
            }
            _ => return Err(malformed()),
        };
        let mut items = BTreeMap::new();
        for (index, item) in members {
            let number = index.parse().ok().filter(|number| (1..=MAX_INDEX).contains(number)).ok_or_else(malformed)?;
            let item = Fields(Map::from_iter([(format!("member.{index}"), item)])).read::<BTreeMap<String, T>>();
            let item = item.map_err(|fault| D::Error::custom(fault.message))?.into_values().next();
            items.insert(number, item).map_or(Ok(()), |_| Err(malformed()))?;
        }
        Ok(Self(items.into_values().flatten().collect()))
    }
}

#[test]
fn no_mangled_request_causes_a_panic() {
    let seed = b"Action=A&L.member.2.K=x%20y&L.member.1.K=%C3%A9&E=&S.N=1&S.L.member.1=+";
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut request = seed.to_vec();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..request.len());
            request[at] = random.choice(*b".&=%1LS\xff").unwrap();
        }
        let _ = Fields::parse([&request, b""])
            .and_then(|mut fields| fields.split_off(&["L"]).read::<BTreeMap<String, List<Json>>>());
    }
    let read = Fields::parse([seed, b""]).ok().unwrap().split_off(&["L"]).read::<BTreeMap<String, List<Json>>>();
    assert_eq!(read.ok().unwrap()["L"].0, [serde_json::json!({"K": "é"}), serde_json::json!({"K": "x y"})]);
}
