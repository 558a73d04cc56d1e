//! The crate through its public interface.

mod checking;
mod evaluating;
mod hot;
mod values;
