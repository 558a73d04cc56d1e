//! Stands before every method, and says what each needs. A method that is not listed is refused.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use stackfleet_domain::{Permission, Principal};
use tonic::{Code, Status};

use crate::error::Result;
use crate::gate::Gate;
use crate::metrics::METRICS;

fn permission(method: &str) -> Option<Permission> {
    Some(match method {
        "DescribeStackSet"
        | "ListStackSets"
        | "DescribeStackInstance"
        | "ListStackInstances"
        | "DescribeOperation"
        | "ListOperations"
        | "ListOperationResults"
        | "WatchOperation"
        | "DescribeOrganization"
        | "ListWorkers"
        | "WatchEvents"
        | "DescribeCaller"
        | "ListRoleGrants"
        | "ListRevisions"
        | "CompareRevisions"
        | "ListFailureCauses" => Permission::Read,
        "CreateStackSet"
        | "UpdateStackSet"
        | "ApplyStackSet"
        | "DeleteStackSet"
        | "DetectDrift"
        | "ImportStacks"
        | "CreateStackInstances"
        | "UpdateStackInstances"
        | "DeleteStackInstances"
        | "StopOperation"
        | "PauseOperation"
        | "ResumeOperation"
        | "ApproveOperation"
        | "UpdateOperation"
        | "RetryOperation"
        | "RollBackStackSet"
        | "ValidateTemplate" => Permission::Operate,
        "ImportOrganization" | "AddAccount" | "MoveAccount" | "SetAccountStatus" | "RemoveAccount" | "UpdateAccess"
        | "CreateCredential" | "ListCredentials" | "RevokeCredential" | "SetRoleGrant" => Permission::Administer,
        "Work" | "FetchTemplate" => Permission::Work,
        _ => return None,
    })
}

/// It decides before the message is read, so a stranger cannot make the server hold a large one.
pub(super) async fn guard(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    let Some(permission) = permission(&method) else {
        return Status::unimplemented("there is no such method").into_http();
    };
    let start = Instant::now();
    let response = match admit(&gate, &mut request, permission).await {
        Ok(()) => next.run(request).await,
        Err(error) => Status::from(error).into_http(),
    };
    let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    METRICS.count_request(&method, code, start.elapsed().as_secs_f64());
    response
}

async fn admit(gate: &Gate, request: &mut Request, permission: Permission) -> Result<()> {
    // Only this process can set an extension. The AWS endpoint does, once it has checked a signature.
    let principal = match request.extensions().get::<Arc<Principal>>().cloned() {
        Some(principal) => principal,
        None => {
            let header = request.headers().get("authorization").and_then(|header| header.to_str().ok());
            gate.by_token(header).await?
        }
    };
    gate.admit(&principal, permission)?;
    request.extensions_mut().insert(principal);
    Ok(())
}
