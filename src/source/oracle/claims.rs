//! The only writes to the source: `HIGHWATER_WATERMARKS`, and deletes from logs that it names.

use super::errors::{NAME_IN_USE, NO_SUCH_TABLE};
use super::session::{Bind, SHORT_CALL};
use super::{OracleSource, sql};
use crate::capture::{Claim, LogHandle, Logs, Published};
use crate::model::{Fault, FaultKind, Number, ReadOrder, Result, Scn, Table, TableName};

const ROWS_PER_DELETE: usize = 10_000;

impl OracleSource {
    pub(super) fn read_claim(&mut self, table: &TableName) -> Result<Option<Claim>> {
        let row = match self.first(sql::claim(table)) {
            Err(error) if error.code() == Some(NO_SUCH_TABLE) => None,
            row => row?,
        };
        Ok(row.map(|row| Claim {
            table: table.clone(),
            pipeline: row[0].to_string(),
            lane: row[1].to_string(),
            number: Number(row[2].parse().unwrap_or_default()),
        }))
    }

    /// Without this table a restored database or a second pipeline would go unnoticed, so it is
    /// not optional for tables with a log.
    fn create_claims(&mut self) -> Result<()> {
        match self.session.execute(&sql::create_claims()) {
            Err(error) if error.code() != Some(NAME_IN_USE) => Err(self.cannot_claim(error.into())),
            _ => Ok(()),
        }
    }

    fn cannot_claim(&self, fault: Fault) -> Fault {
        if !fault.is_local() {
            return fault;
        }
        Fault::config(
            format!("cannot keep the table HIGHWATER_WATERMARKS: {fault}"),
            format!(
                "have a DBA run GRANT CREATE TABLE TO {0} and give {0} a quota of 1M, or create \
                 it in that schema: {1}",
                self.user,
                sql::create_claims().text
            ),
        )
    }

    pub(super) fn insert_claim(&mut self, claim: &Claim) -> Result<()> {
        let mut inserted = self.session.execute(&sql::insert_claim(claim));
        if inserted
            .as_ref()
            .is_err_and(|error| error.code() == Some(NO_SUCH_TABLE))
        {
            self.create_claims()?;
            inserted = self.session.execute(&sql::insert_claim(claim));
        }
        self.session.end(inserted.is_ok())?;
        inserted.map(drop).map_err(|e| self.cannot_claim(e.into()))
    }

    /// Leaves the transaction open.
    pub(super) fn delete_covered(
        &mut self,
        table: &Table,
        claim: &Claim,
        scn: Scn,
        groups: &[&Published],
    ) -> Result<Vec<u64>> {
        // First, so that its row lock puts the releases of two instances one after the other.
        if self.session.execute(&sql::raise_claim(claim, scn))? == 0 {
            return Err(Fault::new(
                FaultKind::Diverged,
                format!(
                    "HIGHWATER_WATERMARKS no longer gives {} to this pipeline",
                    claim.table
                ),
                "see \"Starting over\" in docs/operations.md",
            ));
        }
        let mut counts = Vec::new();
        for group in groups {
            counts.push(match group {
                Published::Rows(order, handles) => self.delete_rows(table, *order, handles)?,
                Published::All(receipt) => self
                    .session
                    .execute(&sql::delete_all_covered(table, receipt))?,
            });
        }
        // Last, so that it sees any view that was created while the rows were being deleted.
        self.ensure_unshared(&table.name)?;
        fail::fail_point!("during-release", counts.iter().any(|&n| n > 0), |_| Ok(
            counts.clone()
        ));
        Ok(counts)
    }

    fn delete_rows(
        &mut self,
        table: &Table,
        order: ReadOrder,
        handles: &[LogHandle],
    ) -> Result<u64> {
        let (text, mut deleted) = (sql::delete_covered(table, order), 0);
        for handles in handles.chunks(ROWS_PER_DELETE) {
            let binds: Vec<_> = handles.iter().map(binds_of).collect();
            let rows: Vec<_> = binds.iter().map(<[_; 3]>::as_slice).collect();
            deleted += self.session.execute_many(&text, &rows, SHORT_CALL)?;
        }
        Ok(deleted)
    }

    pub(super) fn ensure_unshared(&mut self, name: &TableName) -> Result<()> {
        match super::required(self.number(sql::subscribers(name))?)? {
            0 => Ok(()),
            _ => Err(Fault::new(
                FaultKind::SharedLog,
                format!(
                    "its log has other subscribers (materialized views: {}), so highwater may not \
                     delete from it",
                    self.subscribers(name)?
                        .iter()
                        .map(|s| s.name.as_str())
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
                "run `highwater setup --share --apply`, which makes this pipeline a subscriber too; \
                 or use capture = \"rowscn\", which leaves the log alone",
            )),
        }
    }
}

fn binds_of(handle: &LogHandle) -> [Bind; 3] {
    [
        Bind::Text(handle.row_id.clone()),
        Bind::Integer((handle.xid.0 as u64).into()),
        Bind::Integer(handle.place.into()),
    ]
}
