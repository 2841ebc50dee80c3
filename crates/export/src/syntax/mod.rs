//! Writers for the syntaxes that several formats share.

pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod sqlite;
