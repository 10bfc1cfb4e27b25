//! Refuses settings that look secure and are not, and reads the files that others name.

use std::path::Path;

use native_tls::Certificate;
use openssl::x509::X509;

use super::{Config, Driver, OracleConfig};
use crate::model::{Fault, Result};

fn refuse_if(wrong: bool, cause: &str, remedy: &str) -> Result<()> {
    match wrong {
        true => Err(Fault::config(cause, remedy)),
        false => Ok(()),
    }
}

impl Config {
    pub(super) fn check_security(&self) -> Result<()> {
        self.check_kafka_protocol()?;
        let registry = &self.schema_registry;
        let url = registry.url.expose();
        refuse_if(
            registry.user.is_some() != registry.password.is_some(),
            "only one of schema_registry.user and schema_registry.password is set",
            "set both",
        )?;
        refuse_if(
            registry.user.as_ref().is_some_and(|u| u.contains(':')),
            "schema_registry.user holds a colon, which basic authentication cannot carry",
            "put the user's name alone there, and the rest in schema_registry.password",
        )?;
        refuse_if(
            registry.user.is_some() && url.contains('@'),
            "schema_registry.url holds a user, and so does schema_registry.user",
            "take the user and password out of the URL",
        )?;
        refuse_if(
            registry.ca_file.is_some() && !url.starts_with("https://"),
            "schema_registry.ca_file is set, but the URL does not use TLS",
            "begin schema_registry.url with https://",
        )?;
        self.oracle.as_ref().map_or(Ok(()), check_oracle)
    }

    /// librdkafka would ignore these properties, and connect in the clear.
    fn check_kafka_protocol(&self) -> Result<()> {
        let properties = &self.kafka.properties;
        let protocol = properties.get("security.protocol");
        let uses_tls = protocol.is_some_and(|p| p.expose().to_lowercase().ends_with("ssl"));
        match properties.keys().find(|name| name.starts_with("ssl.")) {
            Some(name) if !uses_tls => Err(Fault::config(
                format!("kafka.properties.{name} is set, but the connection would not use TLS"),
                "set security.protocol to SSL or SASL_SSL in kafka.properties",
            )),
            _ => Ok(()),
        }
    }

    /// Relative paths begin at the config file's folder.
    pub(super) fn find_certificates(&mut self, folder: &Path) -> Result<()> {
        if let Some(wallet) = self.oracle.as_mut().and_then(|o| o.wallet.as_mut()) {
            *wallet = folder.join(&wallet);
        }
        if let Some(file) = self.sqlserver.as_mut().and_then(|s| s.ca_file.as_mut()) {
            *file = folder.join(&file);
        }
        let registry = &mut self.schema_registry;
        let read = |file| Authorities::read(&folder.join(file), "schema_registry.ca_file");
        registry.authorities = registry.ca_file.as_ref().map(read).transpose()?;
        Ok(())
    }
}

/// A PEM file of certificate authorities. Drivers would report a bad one as a failed connection.
#[derive(Clone, Debug)]
pub struct Authorities {
    /// Its certificates and nothing else, since the drivers' parsers differ on the rest.
    pub pem: Vec<u8>,
}

impl Authorities {
    /// `setting` is what names the file.
    pub fn read(file: &Path, setting: &str) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Fault::config(
                format!("{setting}: {}: {cause}", file.display()),
                format!("name a PEM file of certificate authorities in {setting}"),
            )
        };
        let saved = std::fs::read(file).map_err(|error| unusable(&error))?;
        // A bundle joined from Windows files has a byte order mark before each certificate.
        let text = String::from_utf8_lossy(&saved).replace('\u{feff}', "");
        let found = X509::stack_from_pem(text.as_bytes()).unwrap_or_default();
        let written: std::result::Result<Vec<_>, _> = found.iter().map(|c| c.to_pem()).collect();
        match written.map_err(|error| unusable(&error))?.concat() {
            pem if pem.is_empty() => Err(unusable(&"it holds no PEM certificate")),
            pem => Ok(Self { pem }),
        }
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        Certificate::stack_from_pem(&self.pem).unwrap_or_default()
    }
}

fn check_oracle(oracle: &OracleConfig) -> Result<()> {
    refuse_if(
        oracle.wallet_password.is_some() && oracle.wallet.is_none(),
        "oracle.wallet_password is set without oracle.wallet",
        "set oracle.wallet to the folder that holds ewallet.pem",
    )?;
    let (is_oci, connect) = (
        matches!(oracle.driver, Driver::Oci),
        oracle.connect.to_lowercase(),
    );
    refuse_if(
        is_oci && oracle.wallet.is_some(),
        "oracle.wallet is for the thin driver",
        "name the wallet in sqlnet.ora, or end oracle.connect with ?wallet_location=FOLDER",
    )?;
    refuse_if(
        is_oci
            && connect.contains('(')
            && connect.contains("tcps")
            && !connect.contains("ssl_server_dn_match"),
        "with this oracle.connect, Instant Client may not check the server's name",
        "add (SECURITY=(SSL_SERVER_DN_MATCH=ON)) to the descriptor",
    )
}

#[cfg(test)]
mod tests {
    use crate::config::{Config, Role};

    fn refusal(oracle: &str, kafka: &str, registry: &str) -> Option<String> {
        let text = format!(
            "name = 'shop'\n[[table]]\nname = 'A.B'\n\
             [oracle]\nuser = 'u'\npassword = 'p'\n{oracle}\n\
             [kafka]\nbrokers = 'k:9092'\n[kafka.properties]\n{kafka}\n\
             [schema_registry]\nurl = 'http://r'\n{registry}"
        );
        let parsed = Config::parse(&text, Role::Publisher, &|_| None);
        parsed.err().map(|fault| fault.in_full())
    }

    const PLAIN: &str = "connect = 'db/pdb'";

    #[test]
    fn a_setting_that_would_be_ignored_for_want_of_tls_is_refused() {
        let names = |refusal: Option<String>, what| assert!(refusal.unwrap().contains(what));
        let ca = "ssl.ca.location = 'ca.pem'\nsecurity.protocol";
        names(refusal(PLAIN, "ssl.ca.location = 'ca.pem'", ""), "SASL_SSL");
        names(
            refusal(PLAIN, &format!("{ca} = 'sasl_plaintext'"), ""),
            "ssl.ca",
        );
        assert_eq!(refusal(PLAIN, &format!("{ca} = 'SSL'"), ""), None);
        names(refusal(PLAIN, "", "ca_file = 'ca.pem'"), "https://");
    }

    #[test]
    fn instant_client_must_be_told_about_the_servers_name() {
        let oci = |more| format!("driver = 'oci'\nconnect = '(ADDRESS=(PROTOCOL=TCPS)){more}'");
        assert!(refusal(&oci(""), "", "").unwrap().contains("DN_MATCH"));
        assert_eq!(refusal(&oci("(SSL_SERVER_DN_MATCH=ON)"), "", ""), None);
    }
}
