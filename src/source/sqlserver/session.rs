//! Blocking calls over `tiberius`.
//!
//! A result borrows its client, and a cursor must not. So the client lives in a task of a runtime
//! that has no thread of its own, and runs only while a caller waits for its next rows.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tiberius::error::Error;
use tiberius::{AuthMethod, ColumnData, EncryptionLevel, Row, ToSql};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::errors::{fault, lost};
use super::types::cell;
use crate::capture::Rows;
use crate::config::{Authorities, SqlServerConfig};
use crate::model::{Cell, Fault, Result};

type Client = tiberius::Client<Compat<tokio::net::TcpStream>>;

const CONNECT_LIMIT: Duration = Duration::from_secs(8);
/// Of silence from the server, which sorts a backlog before it sends a row of it.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);
const BYTES_PER_HAND_OVER: usize = 64 << 10;

pub enum Bind {
    Text(String),
    Integer(i64),
    Bytes(Vec<u8>),
}

#[derive(Default)]
pub struct Statement {
    pub text: String,
    pub binds: Vec<Bind>,
    /// For each cell, whether a length precedes it that is given only for a value left behind.
    pub guarded: Vec<bool>,
}

struct Call {
    statement: Statement,
    /// `SET` and `BEGIN` must be plain batches, since the scope of a procedure call ends with it.
    is_batch: bool,
    rows: mpsc::Sender<Result<Option<Vec<Row>>>>,
}

pub struct Session {
    runtime: Arc<Runtime>,
    calls: mpsc::UnboundedSender<Call>,
}

fn address(connect: &str) -> Option<(String, u16, &str)> {
    let (server, database) = connect
        .trim()
        .split_once('/')
        .filter(|(_, d)| !d.is_empty())?;
    // SQL Server's own tools put a comma before the port.
    let (host, port) = match server
        .rsplit_once([':', ','])
        .filter(|_| !server.ends_with(']'))
    {
        Some((host, port)) => (host, port.trim().parse().ok()?),
        None => (server, 1433),
    };
    Some((host.trim_matches(['[', ']']).to_owned(), port, database))
        .filter(|_| !host.contains('\\'))
}

async fn log_in(
    config: &SqlServerConfig,
    authorities: Option<&Authorities>,
    host: &str,
    port: u16,
    database: &str,
) -> std::result::Result<Client, Error> {
    let mut settings = tiberius::Config::new();
    settings.host(host);
    settings.port(port);
    settings.database(database);
    settings.application_name("highwater");
    settings.authentication(AuthMethod::sql_server(
        &config.user,
        config.password.expose(),
    ));
    settings.encryption(EncryptionLevel::Required);
    // The most that SQL Server allows under TLS.
    settings.packet_size(16_383);
    settings.command_timeout(Some(SILENCE_LIMIT));
    if let Some(authorities) = authorities {
        settings.trust_cert_ca_bundle(authorities.pem.clone());
    }
    let mut socket = Err(std::io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        socket = socket.or_else(|_| std::net::TcpStream::connect_timeout(&address, CONNECT_LIMIT));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    Client::connect(
        settings,
        tokio::net::TcpStream::from_std(socket)?.compat_write(),
    )
    .await
}

/// False if the caller has stopped listening.
async fn run(client: &mut Client, call: &Call) -> std::result::Result<bool, Error> {
    let binds = call.statement.binds.iter().map(|bind| match bind {
        Bind::Text(text) => text as &dyn ToSql,
        Bind::Integer(integer) => integer,
        Bind::Bytes(bytes) => bytes,
    });
    let (text, binds) = (&*call.statement.text, binds.collect::<Vec<_>>());
    let stream = match call.is_batch {
        true => client.simple_query(text).await?,
        false => client.query(text, &binds).await?,
    };
    let (mut stream, mut rows, mut bytes) = (stream.into_row_stream(), Vec::new(), 0);
    while let Some(row) = stream.try_next().await? {
        let size = |(_, data): (_, &ColumnData)| match data {
            ColumnData::String(Some(text)) => 16 + text.len(),
            ColumnData::Binary(Some(bytes)) => 16 + bytes.len(),
            _ => 16,
        };
        bytes += row.cells().map(size).sum::<usize>();
        rows.push(row);
        if bytes >= BYTES_PER_HAND_OVER {
            bytes = 0;
            if call
                .rows
                .send(Ok(Some(std::mem::take(&mut rows))))
                .await
                .is_err()
            {
                return Ok(false);
            }
        }
    }
    let _ = call.rows.send(Ok(Some(rows))).await;
    Ok(true)
}

async fn serve(mut client: Client, mut calls: mpsc::UnboundedReceiver<Call>) {
    while let Some(call) = calls.recv().await {
        let (outcome, usable) = match run(&mut client, &call).await {
            Ok(true) => (Ok(None), true),
            Ok(false) => (Ok(None), client.cancel_query().await.is_ok()),
            Err(error @ Error::Server(_)) => (Err(fault(error)), true),
            // The driver has lost its place in the reply.
            Err(error) => (Err(fault(error)), false),
        };
        let _ = call.rows.send(outcome).await;
        if !usable {
            return;
        }
    }
}

impl Session {
    pub fn connect(config: &SqlServerConfig) -> Result<Self> {
        let (host, port, database) = address(&config.connect).ok_or_else(|| {
            Fault::config(
                "its address cannot be read",
                "write sqlserver.connect as host:port/database",
            )
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(Fault::internal)?;
        let read = |file| Authorities::read(file, "sqlserver.ca_file");
        let authorities = config.ca_file.as_deref().map(read).transpose()?;
        let attempt = |host: &str, port| {
            runtime.block_on(log_in(config, authorities.as_ref(), host, port, database))
        };
        let client = match attempt(&host, port) {
            // Azure's gateway names the server that holds the database.
            Err(Error::Routing { host, port }) => attempt(&host, port),
            client => client,
        };
        let (calls, queue) = mpsc::unbounded_channel();
        runtime.spawn(serve(client.map_err(fault)?, queue));
        Ok(Self {
            runtime: Arc::new(runtime),
            calls,
        })
    }

    fn call(&mut self, mut statement: Statement, is_batch: bool) -> Cursor {
        let (rows, replies) = mpsc::channel(1);
        let guarded = std::mem::take(&mut statement.guarded);
        // If the task has ended, the cursor finds its channel closed.
        let _ = self.calls.send(Call {
            statement,
            is_batch,
            rows,
        });
        Cursor {
            runtime: self.runtime.clone(),
            replies,
            rows: Vec::new().into_iter(),
            guarded,
            cells: Vec::new(),
            ended: false,
        }
    }

    /// One result at a time: the last cursor must have ended, or been dropped.
    pub fn query(&mut self, statement: Statement) -> Cursor {
        self.call(statement, false)
    }

    pub fn batch(&mut self, text: &str) -> Result<()> {
        let mut cursor = self.call(
            Statement {
                text: text.into(),
                ..Statement::default()
            },
            true,
        );
        while cursor.next()?.is_some() {}
        Ok(())
    }

    /// Every row of a query whose result is known to be small.
    pub fn all(&mut self, statement: Statement) -> Result<Vec<Vec<Cell>>> {
        let (mut cursor, mut rows) = (self.query(statement), Vec::new());
        while let Some(row) = cursor.next()? {
            rows.push(row.to_vec());
        }
        Ok(rows)
    }

    pub fn first(&mut self, statement: Statement) -> Result<Option<Vec<Cell>>> {
        Ok(self.all(statement)?.into_iter().next())
    }
}

pub struct Cursor {
    runtime: Arc<Runtime>,
    replies: mpsc::Receiver<Result<Option<Vec<Row>>>>,
    rows: std::vec::IntoIter<Row>,
    guarded: Vec<bool>,
    cells: Vec<Cell>,
    ended: bool,
}

impl Cursor {
    /// Puts the next row in `cells`, whose buffers it reuses. False at the end.
    pub fn fetch(&mut self, cells: &mut Vec<Cell>) -> Result<bool> {
        let row = loop {
            if let Some(row) = self.rows.next() {
                break row;
            }
            if self.ended {
                return Ok(false);
            }
            let reply = self.runtime.block_on(self.replies.recv());
            match reply.unwrap_or_else(|| Err(lost("it was closed")))? {
                Some(rows) => self.rows = rows.into_iter(),
                None => self.ended = true,
            }
        };
        let guards = self.guarded.iter().filter(|guarded| **guarded).count();
        cells.resize(row.len().saturating_sub(guards), Cell::Null);
        let mut values = row.into_iter();
        for (place, slot) in cells.iter_mut().enumerate() {
            let mut next = |spare| values.next().map_or(Cell::Null, |data| cell(data, spare));
            let length = self
                .guarded
                .get(place)
                .filter(|guarded| **guarded)
                .and_then(|_| next(Cell::Null).parse());
            let value = next(std::mem::take(slot));
            *slot = length.map_or(value, Cell::Oversize);
        }
        Ok(true)
    }
}

impl Rows for Cursor {
    fn next(&mut self) -> Result<Option<&[Cell]>> {
        let mut cells = std::mem::take(&mut self.cells);
        let more = self.fetch(&mut cells)?;
        self.cells = cells;
        Ok(more.then_some(&self.cells))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_as_people_write_it() {
        assert_eq!(address("db:1500/Shop"), Some(("db".into(), 1500, "Shop")));
        assert_eq!(address("db,1500/Shop"), Some(("db".into(), 1500, "Shop")));
        assert_eq!(address("[::1]/Shop"), Some(("::1".into(), 1433, "Shop")));
        assert_eq!(address("db:1500"), None);
        assert_eq!(address("db\\EXPRESS/Shop"), None);
    }
}
