//! How a PostgreSQL connection is secured: as `sslmode` says, or else fully unless it stays on
//! this machine.

use std::net::IpAddr;

use native_tls::TlsConnector;
use postgres::config::{Host, SslMode};
use postgres_native_tls::MakeTlsConnector;

use crate::config::{Authorities, PostgresUrl};
use crate::model::{Fault, Result};

fn default_mode(config: &postgres::Config) -> &'static str {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    let local = config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    if local { "prefer" } else { "verify-full" }
}

pub fn secure(url: &PostgresUrl, config: &mut postgres::Config) -> Result<MakeTlsConnector> {
    let (mode, checks_issuer, checks_host) =
        match url.sslmode.as_deref().unwrap_or(default_mode(config)) {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, false, false),
            // As in libpq, a root certificate that is given is used.
            "require" => (SslMode::Require, url.sslrootcert.is_some(), false),
            "verify-ca" => (SslMode::Require, true, false),
            "verify-full" => (SslMode::Require, true, true),
            _ => {
                return Err(Fault::config(
                    "--to has an sslmode that PostgreSQL does not know",
                    "use verify-full, verify-ca, require, prefer or disable",
                ));
            }
        };
    config.ssl_mode(mode);
    let mut tls = TlsConnector::builder();
    tls.danger_accept_invalid_certs(!checks_issuer);
    tls.danger_accept_invalid_hostnames(!checks_host);
    if let Some(path) = url.sslrootcert.as_ref().filter(|path| *path != "system") {
        tls.disable_built_in_roots(true);
        for root in Authorities::read(path, "sslrootcert")?.certificates() {
            tls.add_root_certificate(root);
        }
    }
    Ok(MakeTlsConnector::new(tls.build().map_err(Fault::internal)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connection_that_stays_on_this_machine_goes_unverified_by_default() {
        let mode = |rest: &str| default_mode(&format!("postgres://{rest}").parse().unwrap());
        for local in ["localhost/d", "127.0.0.1:5432", "[::1]/d", "%2Frun/d"] {
            assert_eq!(mode(local), "prefer", "{local}");
        }
        for remote in [
            "db.example.com/d",
            "localhost,db.example.com/d",
            "localhost/d?hostaddr=192.0.2.1",
        ] {
            assert_eq!(mode(remote), "verify-full", "{remote}");
        }
    }
}
