//! The databases that changes come from.

mod oracle;
mod provision;
mod ranges;
mod selection;
mod sqlserver;
mod syntax;

use std::sync::Arc;

pub use provision::{Advice, Level, Provider, Provision, SetupOptions, Step, StepState, Survey};

use crate::config::{Config, SourceConfig};
use crate::model::{Fault, FaultKind, Result};

pub fn database(config: &Config) -> Result<Arc<dyn Provider>> {
    Ok(match config.source()? {
        SourceConfig::Oracle(oracle) => Arc::new(oracle::Oracle {
            config: oracle.clone(),
            pipeline: config.name.clone(),
        }),
        SourceConfig::SqlServer(server) => Arc::new(sqlserver::SqlServer(server.clone())),
    })
}

/// A login that fails for no fault of the user or the config may pass, whatever the error's number.
fn login_fault(mut fault: Fault, connect: &str, user: &str, remedy: &str) -> Fault {
    use FaultKind::{Config, Denied, Unavailable};
    if !matches!(fault.kind, Config | Denied | Unavailable) {
        fault = Fault::new(Unavailable, fault.cause, remedy);
    }
    fault.about(format!("cannot log in to {connect} as {user}"))
}
