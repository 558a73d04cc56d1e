//! What the tests and the benchmark share.

mod cluster;
mod desk;
mod process;

pub use self::cluster::{Cluster, Database};
pub use self::desk::Desk;
pub use self::process::Process;

/// One resource, whose behaviour the parameters choose.
pub const TEMPLATE: &str = "
Parameters:
  Value: {Type: String, Default: default}
  Other: {Type: String, Default: default}
  DelayMs: {Type: Number, Default: 0}
  Fail: {Type: String, Default: 'false'}
  FailOnDelete: {Type: String, Default: 'false'}
  Requires: {Type: String, Default: ''}
Resources:
  Thing:
    Type: Stackfleet::Test::Resource
    Properties:
      Value: !Sub ${Value}/${Other}
      DelayMs: !Ref DelayMs
      Fail: !Ref Fail
      FailOnDelete: !Ref FailOnDelete
      Requires: !Ref Requires
Outputs:
  Value: {Value: !GetAtt Thing.Value}
";

pub fn account(number: u32) -> String {
    format!("{number:012}")
}

/// Separated by commas.
pub fn accounts(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().map(account).collect::<Vec<_>>().join(",")
}

/// One field of each item of a list, separated by spaces.
pub fn column(list: &serde_json::Value, field: &str) -> String {
    let text = |item: &serde_json::Value| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned);
    list.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ")
}

/// Makes two tests of each named function, which takes a [`Database`].
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::Database;

            #[tokio::test]
            async fn sqlite() {
                super::$name(Database::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL: use tests/run"]
            async fn postgres() {
                super::$name(Database::Postgres).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;
