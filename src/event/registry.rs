//! The schema registry: a few calls of Confluent's REST API.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};

use crate::config::RegistryConfig;
use crate::model::{Fault, FaultKind, Result};

const CALL_LIMIT: Duration = Duration::from_secs(20);
/// As Confluent's client does, since one registry of several may be busy or between leaders.
const RETRIES: u32 = 4;
const CONNECT_LIMIT: Duration = Duration::from_secs(8);

pub trait Registry: Send + Sync {
    /// The schema's id. Registering the same text again gives the same one.
    fn register(&self, subject: &str, schema: &str) -> Result<i32>;
    /// The id that the schema has under the subject, if any. It changes nothing.
    fn look_up(&self, subject: &str, schema: &str) -> Result<Option<i32>>;
    /// `None` if the registry has no schema of that id.
    fn fetch(&self, id: i32) -> Result<Option<String>>;
}

pub struct HttpRegistry {
    agent: ureq::Agent,
    url: String,
    authorization: Option<String>,
}

fn is_passing(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

fn roots(config: &RegistryConfig) -> RootCerts {
    let Some(authorities) = &config.authorities else {
        return RootCerts::PlatformVerifier;
    };
    let items = ureq::tls::parse_pem(&authorities.pem).map_while(std::result::Result::ok);
    RootCerts::from(items.filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    }))
}

/// Only its start, since registries go on to quote both schemas whole.
fn reason(refusal: &Value) -> String {
    let message = refusal["message"].as_str();
    let message = message.or(refusal["messages"][0].as_str());
    let line = message.and_then(|message| message.lines().next());
    let line = line
        .unwrap_or("no reason given")
        .trim_end_matches([' ', ':']);
    line.chars().take(400).collect()
}

impl HttpRegistry {
    pub fn new(config: &RegistryConfig) -> Self {
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(roots(config));
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_LIMIT))
            .timeout_global(Some(CALL_LIMIT))
            .build();
        let login = config.user.as_ref().zip(config.password.as_ref());
        let login = login.map(|(user, password)| format!("{user}:{}", password.expose()));
        Self {
            agent: agent.into(),
            authorization: login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login))),
            url: config.url.expose().trim_end_matches('/').to_owned(),
        }
    }

    fn signed<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        match &self.authorization {
            Some(value) => request.header("Authorization", value),
            None => request,
        }
    }

    /// The address without its user and password.
    fn shown(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }

    fn fault(&self, kind: FaultKind, what: impl std::fmt::Display, remedy: &str) -> Fault {
        let cause = format!("the schema registry at {} {what}", self.shown());
        Fault::new(kind, cause, remedy)
    }

    /// The status and body of any answer that is the call's own business.
    fn answer(
        &self,
        call: impl Fn() -> std::result::Result<ureq::http::Response<ureq::Body>, ureq::Error>,
    ) -> Result<(u16, Value)> {
        let down = "check schema_registry.url, and that the registry is running";
        let mut reply = call();
        for retry in 0..RETRIES {
            if reply
                .as_ref()
                .is_ok_and(|r| is_passing(r.status().as_u16()))
            {
                std::thread::sleep(Duration::from_millis(fastrand::u64(50..150) << retry));
                reply = call();
            }
        }
        let reply = reply.and_then(|mut reply| {
            let body = reply.body_mut().read_to_string()?;
            Ok((reply.status().as_u16(), body))
        });
        match reply {
            // The library's own words would quote the address whole.
            Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => Err(Fault::config(
                "schema_registry.url is not a valid URL",
                "write it as http://host:port",
            )),
            Err(error) => {
                let what = format!("cannot be reached: {error}");
                let untrusted = "set schema_registry.ca_file to the certificate of its CA, and \
                                 use a host name that its own certificate holds";
                let remedy = if what.contains("certificate") {
                    untrusted
                } else {
                    down
                };
                Err(self.fault(FaultKind::Unavailable, what, remedy))
            }
            Ok((status @ (401 | 403), _)) => Err(self.fault(
                FaultKind::Denied,
                format!("refuses access (HTTP {status})"),
                "set schema_registry.user and schema_registry.password to a login that may read \
                 and write these subjects",
            )),
            Ok((status, _)) if is_passing(status) => {
                let what = format!("answers HTTP {status}");
                Err(self.fault(FaultKind::Unavailable, what, down))
            }
            Ok((status, body)) => Ok((status, serde_json::from_str(&body).unwrap_or_default())),
        }
    }

    fn post(&self, path: &str, schema: &str) -> Result<(u16, Value)> {
        let url = format!("{}/{path}", self.url);
        let body = json!({"schema": schema}).to_string();
        let content_type = "application/vnd.schemaregistry.v1+json";
        self.answer(|| {
            self.signed(self.agent.post(&url))
                .content_type(content_type)
                .send(&body)
        })
    }

    fn read_only(&self, subject: &str) -> Fault {
        self.fault(
            FaultKind::Table,
            format!("lacks the schema of {subject}, and does not let highwater register it"),
            "have its admin register what `highwater setup --kafka` prints",
        )
    }

    fn refusal(&self, subject: &str, status: u16, body: &Value) -> Fault {
        self.fault(
            FaultKind::Table,
            format!(
                "refuses the schema of {subject} (HTTP {status}): {}",
                reason(body)
            ),
            "keep the column's old type with `types`; or, once consumers are ready, set the \
             subject's compatibility to NONE; or give the table a new `topic`",
        )
    }

    /// Fails if the registry says that it would not take a new schema. It changes nothing.
    pub fn rehearse(&self, subject: &str, schema: &str) -> Result<()> {
        let url = format!("{}/mode/{subject}?defaultToGlobal=true", self.url);
        // Not every registry has modes, or shows them to every user.
        let mode = self.answer(|| self.signed(self.agent.get(&url)).call());
        let is_read_only = |mode: &str| mode.starts_with("READONLY");
        if mode.is_ok_and(|(_, body)| body["mode"].as_str().is_some_and(is_read_only)) {
            return Err(self.read_only(subject));
        }
        let path = format!("compatibility/subjects/{subject}/versions/latest?verbose=true");
        match self.post(&path, schema) {
            Err(fault) if fault.kind == FaultKind::Denied => Err(self.read_only(subject)),
            Ok((status, body)) if status == 422 || body["is_compatible"] == false => {
                Err(self.refusal(subject, status, &body))
            }
            answer => answer.map(drop),
        }
    }

    fn id(&self, status: u16, body: &Value) -> Result<i32> {
        let id = body["id"].as_i64().and_then(|id| i32::try_from(id).ok());
        id.ok_or_else(|| self.unexpected(status))
    }

    fn unexpected(&self, status: u16) -> Fault {
        self.fault(
            FaultKind::Config,
            format!("does not answer as Confluent's API does (HTTP {status})"),
            "check schema_registry.url, its path included",
        )
    }
}

impl Registry for HttpRegistry {
    fn register(&self, subject: &str, schema: &str) -> Result<i32> {
        // First, so that a registry which allows only look-ups will do.
        if let Some(id) = self.look_up(subject, schema)? {
            return Ok(id);
        }
        let read_only = || self.read_only(subject);
        match self.post(&format!("subjects/{subject}/versions"), schema) {
            Err(fault) if fault.kind == FaultKind::Denied => Err(read_only()),
            Ok((status, body)) if status == 405 || body["error_code"] == 42205 => Err(read_only()),
            Ok((status @ (409 | 422), body)) => Err(self.refusal(subject, status, &body)),
            answer => answer.and_then(|(status, body)| self.id(status, &body)),
        }
    }

    fn look_up(&self, subject: &str, schema: &str) -> Result<Option<i32>> {
        match self.post(&format!("subjects/{subject}"), schema)? {
            (404, body) if body["error_code"].is_number() => Ok(None),
            (status, body) => self.id(status, &body).map(Some),
        }
    }

    fn fetch(&self, id: i32) -> Result<Option<String>> {
        let url = format!("{}/schemas/ids/{id}", self.url);
        let (status, body) = self.answer(|| self.signed(self.agent.get(&url)).call())?;
        match body["schema"].as_str() {
            Some(schema) => Ok(Some(schema.to_owned())),
            // A 404 without the registry's error code comes from a wrong path.
            None if status == 404 && body["error_code"].is_number() => Ok(None),
            None => Err(self.unexpected(status)),
        }
    }
}
