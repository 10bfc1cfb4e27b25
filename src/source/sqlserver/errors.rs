//! What each SQL Server error means for the failure policy.

use tiberius::error::Error;

use crate::model::{Fault, FaultKind};

pub const CHECK_CONNECT: &str = "check sqlserver.connect, and that the server runs and takes TCP";

fn classify(code: u32, severity: u8) -> (FaultKind, &'static str) {
    match code {
        18452 | 18456 | 18470 | 18486..=18488 => (
            FaultKind::Denied,
            "check sqlserver.user and sqlserver.password, and that the login is enabled; a login \
             is never retried, since that could lock it",
        ),
        // Also the answer while a database is recovering, so it is retried once the lane has run.
        4060 => (
            FaultKind::Unavailable,
            "check the database's name in sqlserver.connect, and that the login has a user in it",
        ),
        // Shutting down, recovering, failing over, or throttled by Azure.
        596
        | 921
        | 922
        | 927
        | 942
        | 976
        | 983
        | 6005
        | 10928
        | 10929
        | 40197
        | 40501
        | 40613
        | 49918..=49920 => (FaultKind::Unavailable, CHECK_CONNECT),
        _ if severity >= 20 => (FaultKind::Unavailable, CHECK_CONNECT),
        207 | 208 | 313 | 3961 | 22105 => (
            FaultKind::StaleCatalog,
            "check that the table exists, and that its changes are still tracked or captured",
        ),
        229 | 230 | 262 | 297 | 300 => (
            FaultKind::Table,
            "run `highwater setup`, which prints the grants",
        ),
        3952 => (
            FaultKind::Table,
            "run `highwater setup`, which allows snapshot isolation",
        ),
        22117 => (FaultKind::Table, "connect to the primary replica"),
        _ => (
            FaultKind::ReadFailed,
            "look the number up in SQL Server's error reference",
        ),
    }
}

pub fn fault(error: Error) -> Fault {
    match error {
        Error::Server(token) => {
            let (kind, remedy) = classify(token.code(), token.class());
            Fault::new(
                kind,
                format!("SQL Server error {}: {}", token.code(), token.message()),
                remedy,
            )
        }
        // A connection that is lost during the handshake is also a TLS error, and must be retried.
        Error::Tls(cause) if cause.contains("certificate") => Fault::config(
            format!("TLS to SQL Server failed: {cause}"),
            "give the server a certificate for the host in sqlserver.connect, and name its \
             authority's PEM file in sqlserver.ca_file",
        ),
        Error::Utf8 | Error::Utf16 | Error::Encoding(_) => Fault::table(
            format!("a text value is not valid Unicode: {error}"),
            "correct the value, or list its column in exclude_columns",
        ),
        _ => lost(error),
    }
}

/// Whether a view does not exist or may not be read, as against a failure that may pass.
pub fn is_out_of_reach(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::StaleCatalog | FaultKind::Table)
}

pub fn lost(cause: impl std::fmt::Display) -> Fault {
    Fault::new(
        FaultKind::Unavailable,
        format!("the connection to SQL Server failed: {cause}"),
        CHECK_CONNECT,
    )
}
