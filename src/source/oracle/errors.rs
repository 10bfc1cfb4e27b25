//! What each Oracle error means for the failure policy.

use crate::model::{Fault, FaultKind};

/// An error of either driver.
#[derive(Debug)]
pub enum OraError {
    /// An ORA- error, with its whole text.
    Server(u32, String),
    /// The connection failed, timed out, or can no longer be trusted.
    Connection(String),
    /// The driver could not deliver a value as the catalog described it.
    Value(String),
    /// No login can succeed until the config or the machine changes. With the remedy.
    Setup(String, &'static str),
}

pub const NO_SUCH_TABLE: u32 = 942;
pub const NAME_IN_USE: u32 = 955;

pub const CHECK_CONNECT: &str = "check oracle.connect, and that the database and its listener run";

impl OraError {
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Server(code, _) => Some(*code),
            _ => None,
        }
    }

    /// Oracle reports an object that the user may not see as one that does not exist.
    pub fn is_missing_grant(&self) -> bool {
        matches!(self.code(), Some(904 | NO_SUCH_TABLE | 1031 | 41900))
    }

    /// The fault, with this remedy if a grant is what is missing.
    pub fn or_grant(self, grant: String) -> Fault {
        match self.is_missing_grant() {
            true => Fault::table(Fault::from(self).cause, format!("have a DBA run: {grant}")),
            false => self.into(),
        }
    }
}

fn classify(code: u32) -> (FaultKind, &'static str) {
    match code {
        1005 | 1017 | 1045 | 28000 | 28001 | 28009 => (
            FaultKind::Denied,
            "check oracle.user and oracle.password, and that the account is open and has CREATE \
             SESSION; a login is never retried, since that would lock the account",
        ),
        // The session is gone.
        22 | 28 | 31 | 45 | 378 | 602 | 603 | 609 | 1012 | 1041 | 1043 | 1089 | 1092 | 2396
        | 2399 | 3113 | 3114 | 3122 | 3135 | 3136 | 3156 | 27146 | 28511 | 56600
        // The database takes none just now.
        | 18 | 20 | 1033 | 1034 | 1090 | 1109 | 25401 | 25402 | 25408 | 27101
        // Oracle Net.
        | 12150..=12699 => (FaultKind::Unavailable, CHECK_CONNECT),
        1555 => (
            FaultKind::ReadFailed,
            "raise UNDO_RETENTION above the time that one read of this table takes",
        ),
        904 | NO_SUCH_TABLE | 1007 | 1410 | 1466 | 8103 | 10632 => (
            FaultKind::StaleCatalog,
            "check that the table and its log exist, and that the user's grants are in place",
        ),
        1031 | 41900 => (FaultKind::Table, "restore the user's grants"),
        16000 => (
            FaultKind::Table,
            "connect to the primary database, or use capture = \"rowscn\", which only reads",
        ),
        _ => (
            FaultKind::ReadFailed,
            "look the code up in Oracle's error reference",
        ),
    }
}

/// ORA-00604 only wraps the error that matters.
fn innermost(code: u32, message: &str) -> u32 {
    let nested = || message.split("ORA-").nth(2)?.get(..5)?.parse().ok();
    if code == 604 {
        nested().unwrap_or(code)
    } else {
        code
    }
}

impl From<OraError> for Fault {
    fn from(error: OraError) -> Self {
        match error {
            OraError::Server(code, message) => {
                let (kind, remedy) = classify(innermost(code, &message));
                let lines = message.lines().filter(|line| !line.starts_with("Help:"));
                Self::new(kind, lines.collect::<Vec<_>>().join(" "), remedy)
            }
            OraError::Connection(cause) => Self::new(
                FaultKind::Unavailable,
                format!("the connection to Oracle failed: {cause}"),
                CHECK_CONNECT,
            ),
            OraError::Value(cause) => Self::new(
                FaultKind::StaleCatalog,
                format!("a value could not be read: {cause}"),
                "correct the value, or publish a view that leaves its column out",
            ),
            OraError::Setup(cause, remedy) => Self::config(cause, remedy),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Action;

    fn action(code: u32, message: &str) -> Action {
        let fault = Fault::from(OraError::Server(code, message.into()));
        fault.kind.action()
    }

    #[test]
    fn a_refused_login_is_never_retried() {
        assert_eq!(action(1017, ""), Action::StopProcess);
        assert_eq!(action(28000, ""), Action::StopProcess);
    }

    #[test]
    fn a_recursive_error_counts_as_the_one_inside_it() {
        let message = "ORA-00604: error occurred at recursive SQL level 1\nORA-01089: shutdown";
        assert_eq!(action(604, message), Action::RestartLane);
        assert_eq!(action(604, "ORA-00604"), Action::Reread);
    }
}
