//! The routine look at the dictionary, in a few statements for any number of tables.

use std::collections::{BTreeMap, HashMap};

use xxhash_rust::xxh3::xxh3_64;

use super::session::Statement;
use super::{OracleSource, sql};
use crate::capture::Inspection;
use crate::model::{Cell, Result, Scn, Stamp, Table, TableName};

/// Two DDLs in one second leave one time, so a time is trusted only once it is this old.
const DDL_SETTLES_SECONDS: i64 = 10;
const NAMES_PER_QUERY: usize = 500;

impl OracleSource {
    /// Runs a query about named objects once for each schema, and gives `each` every row with the
    /// number that `objects` has for the name in its first cell. Returns a row that has no name.
    fn ask_about<'a>(
        &mut self,
        objects: impl Iterator<Item = (&'a str, &'a str, usize)>,
        query: impl Fn(&str, &[&str]) -> Statement,
        mut each: impl FnMut(usize, &[Cell]),
    ) -> Result<Option<Vec<Cell>>> {
        let mut nameless = None;
        let mut owners = BTreeMap::<&str, HashMap<&str, usize>>::new();
        for (owner, name, place) in objects {
            owners.entry(owner).or_default().insert(name, place);
        }
        for (owner, places) in owners {
            let mut names: Vec<_> = places.keys().copied().collect();
            names.sort_unstable();
            for names in names.chunks(NAMES_PER_QUERY) {
                for row in self.all(query(owner, names))? {
                    if let Some(&place) = row[0].text().and_then(|name| places.get(name)) {
                        each(place, &row[1..]);
                    } else if row[0] == Cell::Null {
                        nameless = Some(row);
                    }
                }
            }
        }
        Ok(nameless)
    }

    pub(super) fn digest_columns(&mut self, names: &[&TableName]) -> Result<Vec<i64>> {
        Ok(self.ask_digests(names, |query| query)?.1)
    }

    /// Also gives the SCN, if `widen` adds a row for it.
    pub(super) fn ask_digests(
        &mut self,
        names: &[&TableName],
        widen: impl Fn(Statement) -> Statement,
    ) -> Result<(Option<Scn>, Vec<i64>)> {
        let mut digests = vec![0; names.len()];
        let objects = names
            .iter()
            .enumerate()
            .map(|(place, n)| (&*n.schema, &*n.table, place));
        let query = |owner: &str, names: &[&str]| widen(sql::column_digests(owner, names));
        let scn = self.ask_about(objects, query, |place, row| {
            digests[place] = row[0].parse().unwrap_or_default();
        })?;
        Ok((scn.and_then(|row| row[1].parse()).map(Scn), digests))
    }

    pub(super) fn inspect_tables(&mut self, tables: &[&Table]) -> Result<Vec<Inspection>> {
        let settled = Inspection {
            ddl: Some(0),
            ..Inspection::default()
        };
        let mut inspections = vec![settled; tables.len()];
        let masters = tables
            .iter()
            .enumerate()
            .map(|(place, t)| (&*t.name.schema, &*t.name.table, place));
        let logs = masters.clone().filter_map(|(owner, _, place)| {
            Some((owner, &*tables[place].log.as_ref()?.name, place))
        });
        self.ask_about(masters.clone().chain(logs), sql::objects, |place, row| {
            note_object(&mut inspections[place], row, tables[place]);
        })?;
        // On a shared log, subscribers and their purges are expected.
        let owned = masters.filter(|m| tables[m.2].log.is_some() && !tables[m.2].has_shared_log());
        self.ask_about(owned, sql::log_readers, |place, row| {
            inspections[place].subscribers = row[0].parse().unwrap_or_default();
            note_bypass(&mut inspections[place], &row[1]);
        })?;
        Ok(inspections)
    }
}

fn note_object(inspection: &mut Inspection, row: &[Cell], table: &Table) {
    let [object, segment, last_ddl, now, direct_loads, defined] = row else {
        return;
    };
    let id = |cell: &Cell| cell.parse().unwrap_or_default();
    inspection.segments.push((id(object), id(segment)));
    // ORA_ROWSCN sees a direct-path load like any other.
    if table.log.is_some() && id(direct_loads) != 0 {
        note_bypass(inspection, direct_loads);
    }
    if let Some(defined) = defined.text() {
        let hash = xxh3_64(defined.as_bytes()).cast_signed();
        inspection.definition = inspection.definition.wrapping_add(hash);
    }
    let seconds = |cell| Stamp::of(cell).map(|stamp| stamp.0);
    let settled = seconds(last_ddl).filter(|&ddl| Some(ddl + DDL_SETTLES_SECONDS) < seconds(now));
    inspection.ddl = inspection.ddl.zip(settled).map(|(a, b)| a.wrapping_add(b));
}

fn note_bypass(inspection: &mut Inspection, sign: &Cell) {
    if *sign != Cell::Null {
        let hash = xxh3_64(sign.to_string().as_bytes());
        inspection.bypasses = inspection.bypasses.wrapping_add(hash);
    }
}
