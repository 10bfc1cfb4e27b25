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
use crate::model::Result;

pub fn database(config: &Config) -> Result<Arc<dyn Provider>> {
    Ok(match config.source()? {
        SourceConfig::Oracle(oracle) => Arc::new(oracle::Oracle {
            config: oracle.clone(),
            pipeline: config.name.clone(),
        }),
        SourceConfig::SqlServer(server) => Arc::new(sqlserver::SqlServer(server.clone())),
    })
}
