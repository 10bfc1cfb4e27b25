//! What `setup` prints: a script for a DBA, or one for a Kafka admin.

use super::comment::{comment, disabled};
use super::print;
use crate::config::Config;
use crate::kafka::{TopicRole, acl_arguments, own_topics, topic_arguments};
use crate::model::Result;
use crate::run::{set_up, table_schemas};
use crate::source::{SetupOptions, Step, StepState};

/// Only what is still to be run stands outside a comment, so the output is always a script.
fn render(Step { why, sql, state }: &Step) -> String {
    let text = match state {
        StepState::Done => comment("--", why) + &disabled("-- done:", sql),
        StepState::Left(None) | StepState::Optional => comment("--", why) + sql + "\n",
        StepState::Left(Some(refusal)) => {
            comment("--", why) + &comment("--", &format!("Refused: {refusal}")) + sql + "\n"
        }
        StepState::Remark => comment("--", why) + &disabled("--  ", sql),
        StepState::Obstacle => comment("--", &format!("PROBLEM {why}")),
    };
    text + "\n"
}

pub fn database(config: &Config, options: &SetupOptions) -> Result<u8> {
    let (mut done, mut left, mut obstacles, mut printed) = (0, 0, 0, Ok(true));
    set_up(config, options, &mut |step| {
        done += usize::from(step.state == StepState::Done);
        left += usize::from(matches!(step.state, StepState::Left(_)));
        obstacles += usize::from(step.state == StepState::Obstacle);
        if printed.is_ok() {
            printed = print(&render(&step));
        }
    })?;
    printed?;
    let mut summary = match (options.apply, done, left) {
        (_, 0, 0) => "Nothing to run.".to_owned(),
        (false, ..) => "Nothing was changed. Have a DBA run this script, or add --apply.".into(),
        (true, _, 0) => format!("Statements run: {done}. None is left for a DBA."),
        (true, ..) => format!(
            "Statements run: {done}. Left for a DBA: {left}, which stand above outside comments."
        ),
    };
    if obstacles > 0 {
        summary += &format!(" Problems to mend first: {obstacles}.");
    }
    print(&comment("--", &summary))?;
    Ok(u8::from(obstacles > 0 || options.apply && left > 0))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The principal and the registry's address are variables, since the config's may be secret.
const PREAMBLE: &str = r#"#!/bin/sh
# The topics, ACLs and schemas of one highwater pipeline. It needs Kafka's tools, curl and jq.
# Run it again when a table or a column is added. ADMIN_CONFIG may name a --command-config file.
set -eu
: "${PRINCIPAL:?set it to the principal of highwater, such as User:highwater}"
: "${SCHEMA_REGISTRY_URL:?set it to the address of the registry, with a user that may register}"

admin() { "$@" --bootstrap-server "$brokers" ${ADMIN_CONFIG:+--command-config "$ADMIN_CONFIG"}; }
allow() { admin kafka-acls.sh --add --allow-principal "$PRINCIPAL" "$@"; }
# Writes SUBJECT.avsc, and registers it under that subject. A repeat changes nothing.
register() {
    printf %s "$2" >"./$1.avsc"
    request=$(jq -Rs '{schema: .}' "./$1.avsc")
    reply=$(printf %s "$request" | curl -sS --retry 6 -w ' (HTTP %{http_code})' --data-binary @- \
        -H 'Content-Type: application/vnd.schemaregistry.v1+json' \
        "$SCHEMA_REGISTRY_URL/subjects/$1/versions")
    case $reply in
    *'(HTTP 2'??')') echo "Registered $1." ;;
    *)
        printf '%s\n' "The registry refused $1: $reply" "Mend that, and run this again." >&2
        exit 1
        ;;
    esac
}
"#;

pub fn kafka(config: &Config) -> Result<u8> {
    let tables = table_schemas(config)?;
    let mut topics = own_topics(config);
    topics.extend(tables.iter().map(|t| (t.0.clone(), TopicRole::Events)));
    let mut script = format!("{PREAMBLE}brokers={}\n\n", quoted(&config.kafka.brokers));
    for (topic, role) in &topics {
        let arguments = topic_arguments(config, topic, *role);
        script += &format!("admin kafka-topics.sh {arguments}\n");
    }
    script += "\n";
    for arguments in acl_arguments(config, &topics) {
        script += &format!("allow {arguments}\n");
    }
    for (topic, schemas) in &tables {
        for (subject, schema) in schemas.by_subject(topic) {
            script += &format!("\nregister {subject} {}\n", quoted(schema));
        }
    }
    print(&script).map(|_| 0)
}
