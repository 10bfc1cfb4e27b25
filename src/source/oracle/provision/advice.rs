//! What `check` says about grants, logs and scans.

use std::time::{Duration, Instant};

use crate::capture::{LeftOut, Logs};
use crate::model::{Fault, ReadOrder, Receipt, Result, Table, Xid};
use crate::source::Advice;
use crate::source::oracle::catalog::is;
use crate::source::oracle::session::{Bind, SHORT_CALL};
use crate::source::oracle::{OracleSource, sql};

const COUNTED_ROWS_MAX: i64 = 1_000_000;
/// A log of so few rows fits a few blocks, so a slow read of it is one of empty blocks.
const FEW_ROWS: i64 = 1000;
const SLOW_READ: Duration = Duration::from_millis(250);
const STALE_SECONDS: i64 = 24 * 3600;

impl OracleSource {
    /// What goes without each grant that the user lacks and can do without, and the grant.
    pub(super) fn optional_grants(&mut self, user: &str) -> Result<Vec<(&'static str, String)>> {
        let wanted = [
            (
                sql::scn(true),
                "SCNs are up to three seconds old, so scans fetch some rows again",
                sql::grant_on("EXECUTE", "SYS", "DBMS_FLASHBACK", user),
            ),
            (
                sql::incarnation(),
                "a restored database is noticed only by its SCN and HIGHWATER_WATERMARKS",
                sql::grant_on("SELECT", "SYS", "V_$DATABASE", user),
            ),
        ];
        let mut lacking = Vec::new();
        for (probe, why, grant) in wanted {
            match self.all(probe) {
                Err(error) if error.is_missing_grant() => lacking.push((why, grant)),
                answer => drop(answer?),
            }
        }
        Ok(lacking)
    }

    pub(super) fn advise_on_user(&mut self) -> Result<Vec<Advice>> {
        let user = self.account()?.user;
        let grants = self.optional_grants(&user)?.into_iter();
        let advice = |(why, grant)| Advice::warning(why, format!("have a DBA run: {grant}"));
        Ok(grants.map(advice).collect())
    }

    pub(super) fn has_block_scns(&mut self, table: &Table) -> Result<bool> {
        let storage = self.first(sql::storage(&table.name.schema, &table.name.table))?;
        Ok(table.has_row_scn && storage.is_some_and(|row| is(&row[0], "DISABLED")))
    }

    pub(super) fn advise_on_scans(&mut self, table: &Table) -> Result<Vec<Advice>> {
        let (name, mut advice) = (&table.name, Vec::new());
        if self.has_block_scns(table)? {
            advice.push(Advice::ok(
                "a scan fetches every row of a changed block; `highwater setup` shows the way to \
                 ROWDEPENDENCIES",
            ));
        }
        if self.first(sql::log_options(name))?.is_some()
            && self.subscribers(name)?.is_empty()
            && self.rival(name)?.is_none()
        {
            advice.push(Advice::warning(
                "it has a log that neither this pipeline nor any view drains, which will fill its \
                 tablespace",
                format!(
                    "set capture = \"mlog\", or if nothing else reads it run: {}",
                    sql::drop_log(name)
                ),
            ));
        }
        Ok(advice)
    }

    pub(super) fn advise_on_log(&mut self, table: &Table) -> Result<Vec<Advice>> {
        let mut advice = self.weigh_log(table)?;
        if table.has_shared_log() {
            advice.extend(self.holder(table)?);
            return Ok(advice);
        }
        let account = self.account()?;
        if self.object_id(&account.user, sql::CLAIMS)?.is_none() && !account.may_create("TABLE") {
            advice.push(Advice::from(Fault::config(
                "there is no table HIGHWATER_WATERMARKS, and the user may not create it",
                format!(
                    "have a DBA run: {}; {}",
                    sql::quota(&account.user, &account.tablespace),
                    sql::create_claims_of(&account.user)
                ),
            )));
        }
        self.try_release(table)?;
        Ok(advice)
    }

    /// No log row has a null row id or a negative transaction id, or stands in an empty span.
    fn try_release(&mut self, table: &Table) -> Result<()> {
        let has_sequence = table.log.as_ref().is_some_and(|log| log.has_sequence);
        let orders = has_sequence.then_some(ReadOrder::Sequence).into_iter();
        let nothing = [
            Bind::Text(String::new()),
            Bind::Integer(-1),
            Bind::Integer(-1),
        ];
        for order in orders.chain([ReadOrder::KeyHash]) {
            let delete = sql::delete_covered(table, order);
            let receipt = Receipt {
                order,
                first: 1,
                last: 0,
                transactions: vec![Xid(-1); LeftOut::TRANSACTIONS_MAX],
            };
            let tried = self
                .session
                .execute_many(&delete, &[&nothing], SHORT_CALL)
                .and_then(|_| {
                    self.session
                        .execute(&sql::delete_all_covered(table, &receipt))
                });
            self.session.end(false).and(tried)?;
        }
        Ok(())
    }

    fn weigh_log(&mut self, table: &Table) -> Result<Vec<Advice>> {
        let mut count = || -> Result<_> {
            let began = Instant::now();
            let rows = self.number(sql::log_size(table, COUNTED_ROWS_MAX))?;
            Ok((rows.unwrap_or_default(), began.elapsed()))
        };
        let is_slow = |(rows, time)| rows < FEW_ROWS && time > SLOW_READ;
        let mut counted = count()?;
        if is_slow(counted) {
            // The first time includes a hard parse.
            counted = count()?;
        }
        let (rows, time) = counted;
        let log = table.log.as_ref().map_or("", |log| &log.name);
        let storage = self.first(sql::storage(&table.name.schema, log))?;
        let blocks = storage.and_then(|row| row[1].parse::<i64>());
        let mut advice = vec![Advice::ok(format!(
            "its log {log} holds {rows}{} rows{}",
            if rows < COUNTED_ROWS_MAX {
                ""
            } else {
                " or more"
            },
            blocks.map_or(String::new(), |n| format!(
                ", in {n} blocks when last analyzed"
            )),
        ))];
        if is_slow(counted) {
            advice.push(Advice::warning(
                format!(
                    "its log is nearly empty and takes {} ms to read: deleted rows leave their \
                     blocks, and every poll reads them",
                    time.as_millis()
                ),
                format!("have its owner run: {}", sql::shrink_log(table)),
            ));
        }
        Ok(advice)
    }

    /// Oracle purges a shared log only as far as its least recently refreshed subscriber.
    fn holder(&mut self, table: &Table) -> Result<Option<Advice>> {
        let views = sql::view_names(&self.pipeline, &table.name);
        let is_ours = |who: &str| views.iter().any(|view| who.ends_with(view));
        let subscribers = self.subscribers(&table.name)?.into_iter();
        let Some(oldest) = subscribers.min_by_key(|s| (s.refreshed, is_ours(&s.name))) else {
            return Ok(None);
        };
        let (who, since) = (&oldest.name, oldest.refreshed.text());
        if is_ours(who) {
            let message = format!("its log is kept from {since} on, for this pipeline");
            return Ok(Some(Advice::ok(message)));
        }
        let message = format!("its log is held back by {who}, last refreshed at {since}");
        let is_stale = self.local_time()?.0 - oldest.refreshed.0 > STALE_SECONDS;
        Ok(Some(match is_stale {
            false => Advice::ok(message),
            true => Advice::warning(
                message,
                "have its owner refresh or drop that view; if it no longer exists, a DBA removes \
                 it with DBMS_MVIEW.PURGE_MVIEW_FROM_LOG and its MVIEW_ID in ALL_BASE_TABLE_MVIEWS",
            ),
        }))
    }
}
