//! The time of day. It is recorded and shown; no lease or limit depends on it.

use std::time::{SystemTime, UNIX_EPOCH};

use stackfleet_domain::ids::Time;

pub(crate) fn now() -> Time {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time(i64::try_from(since_epoch.as_micros()).unwrap_or(i64::MAX))
}
