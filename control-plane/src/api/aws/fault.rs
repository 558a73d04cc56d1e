//! Errors, with the codes and statuses that AWS gives them.

use std::fmt::Display;

use axum::http::StatusCode;
use stackfleet_proto::v1::{ErrorDetail, ErrorReason as Reason};
use tonic::{Code, Status};

pub(super) struct Fault {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

/// The same as for a status, which echoes users' text too.
const MAX_MESSAGE_CHARS: usize = 1_200;

impl Fault {
    pub fn new(status: u16, code: &'static str, message: impl Display) -> Self {
        let status = StatusCode::from_u16(status).expect("the statuses are ours");
        Self { status, code, message: message.to_string().chars().take(MAX_MESSAGE_CHARS).collect() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(400, "ValidationError", message)
    }

    pub fn unknown_action(action: &str) -> Self {
        Self::new(
            400,
            "InvalidAction",
            format!("{action} is not served: Stackfleet has the StackSets actions and GetCallerIdentity"),
        )
    }

    /// `set` is as the request named it. Clients look for AWS's own words in some messages.
    pub fn of(status: &Status, set: &str) -> Self {
        let (detail, message) = (ErrorDetail::from_status(status).unwrap_or_default(), status.message());
        let (status, code) = match detail.reason() {
            Reason::StackSetNotFound => {
                return Self::new(404, "StackSetNotFoundException", format!("StackSet {set} not found"));
            }
            Reason::OperationInProgress => {
                let message = format!("Another Operation on StackSet {set} is in progress: {}", detail.operation_id);
                return Self::new(409, "OperationInProgressException", message);
            }
            Reason::InstanceNotFound => (404, "StackInstanceNotFoundException"),
            Reason::OperationNotFound => (404, "OperationNotFoundException"),
            Reason::OperationIdTaken => (409, "OperationIdAlreadyExistsException"),
            Reason::NameTaken => (409, "NameAlreadyExistsException"),
            Reason::CreatedButModified => (409, "CreatedButModifiedException"),
            Reason::StackSetNotEmpty => (409, "StackSetNotEmptyException"),
            Reason::OperationEnded => (400, "InvalidOperationException"),
            Reason::LimitExceeded => (400, "LimitExceededException"),
            Reason::MissingCapability => (400, "InsufficientCapabilitiesException"),
            Reason::NoOrganization => {
                return Self::invalid(format!("{}: {message}", stackfleet_domain::refusal::Refusal::NoTrustedAccess));
            }
            Reason::NotPermitted => (403, "AccessDenied"),
            Reason::RateLimited => (400, "Throttling"),
            Reason::Unspecified if status.code() == Code::Unavailable => (503, "ServiceUnavailable"),
            Reason::Unspecified => (500, "InternalFailure"),
            _ => (400, "ValidationError"),
        };
        Self::new(status, code, message)
    }

    /// Swaps a code that AWS does not give for this action for the one that it does.
    pub fn for_action(self, action: &str) -> Self {
        match (action, self.code) {
            // Such as too many tags. SDKs take the other code for throttling, and would try again.
            ("CreateStackSet" | "UpdateStackSet", "LimitExceededException") => Self::invalid(self.message),
            ("DetectStackSetDrift", "OperationIdAlreadyExistsException") => {
                Self::new(400, "InvalidOperationException", self.message)
            }
            _ => self,
        }
    }
}

impl From<crate::error::Error> for Fault {
    fn from(error: crate::error::Error) -> Self {
        Self::of(&error.into(), "")
    }
}
