//! A moto server of a test's own, and a client for it that shares no code with the product.

use serde_json::Value as Json;
use tokio::process::Command;

use super::Process;

pub struct Moto {
    _process: Process,
    pub url: String,
}

/// The text of each `<name>` element.
fn elements(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>")).skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
}

impl Moto {
    pub async fn start() -> Self {
        let program = std::env::var("STACKFLEET_TEST_MOTO").expect("STACKFLEET_TEST_MOTO, which tests/run sets");
        let mut process = Process::spawn(Command::new(program).args(["-H", "127.0.0.1", "-p", "0"]));
        process.says("Press CTRL+C").await;
        let url =
            process.stderr().split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap().to_owned();
        let moto = Self { _process: process, url };
        moto.control("config", serde_json::json!({"lambda": {"use_docker": false}})).await;
        moto
    }

    pub async fn control(&self, path: &str, body: Json) {
        reqwest::Client::new()
            .post(format!("{}/moto-api/{path}", self.url))
            .json(&body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    pub fn request(
        &self,
        method: reqwest::Method,
        path: &str,
        (service, account, region): (&str, &str, &str),
    ) -> reqwest::RequestBuilder {
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/{region}/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        reqwest::Client::new()
            .request(method, format!("{}{path}", self.url))
            .header("authorization", authorization)
            .header("x-moto-account-id", account)
    }

    pub async fn query(&self, place: (&str, &str, &str), fields: &[(&str, &str)]) -> String {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request =
            self.request(reqwest::Method::POST, "/", place).header("content-type", "application/x-www-form-urlencoded");
        request.body(body).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// `target` is the service's prefix and the action, such as `AmazonSSM.GetParameter`.
    pub async fn json(&self, place: (&str, &str, &str), target: &str, body: Json) -> Json {
        let request = self
            .request(reqwest::Method::POST, "/", place)
            .header("x-amz-target", target)
            .header("content-type", "application/x-amz-json-1.1");
        request.body(body.to_string()).send().await.unwrap().json().await.unwrap_or_default()
    }

    pub async fn organizations(&self, action: &str, body: Json) -> Json {
        self.json(("organizations", "123456789012", "us-east-1"), &format!("AWSOrganizationsV20161128.{action}"), body)
            .await
    }

    /// The ids of the stacks that exist there.
    pub async fn stacks(&self, account: &str, region: &str) -> Vec<String> {
        elements(&self.query(("cloudformation", account, region), &[("Action", "DescribeStacks")]).await, "StackId")
    }
}
