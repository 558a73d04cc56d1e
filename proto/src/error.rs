//! Carries an [`ErrorDetail`] in a gRPC status.

use prost::Message;
use prost_types::Any;
use tonic::{Code, Status};

use crate::v1::ErrorDetail;

impl ErrorDetail {
    /// The detail of a refusal, or `None` if `status` is some other error.
    pub fn from_status(status: &Status) -> Option<Self> {
        tonic_types::Status::decode(status.details()).ok()?.details.iter().find_map(|detail| detail.to_msg().ok())
    }

    pub fn to_status(&self, code: Code, message: String) -> Status {
        let status =
            tonic_types::Status { code: code.into(), message, details: Vec::from_iter(Any::from_msg(self).ok()) };
        Status::with_details(code, &status.message, status.encode_to_vec().into())
    }
}
