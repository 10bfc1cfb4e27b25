//! What a seed decides before anything runs. Each hazard is off in many seeds, so that the rarer
//! ones are not drowned out, and so that the strictest checks have quiet seeds to apply to.

use highwater::config::{Config, Role};

/// A broken protocol, planted at the seam where the product would have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// A commit counts as done while Kafka has yet to decide it.
    ReleaseBeforeCommit,
    /// Log reads ask only for sequences above the highest read so far.
    SequenceCursor,
    /// Starting a producer does not shut out the last one.
    NoFence,
    /// Chunks come from one snapshot taken at the start, whatever the stream has published since.
    SnapshotIgnoresStream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    EveryChange,
    NetChange,
    RowScn,
    /// As for a view: no row SCN, and no index on the key.
    WholeRows,
    Tracking,
    Cdc,
}

#[derive(Clone, Debug)]
pub struct TablePlan {
    pub method: Method,
    pub shared: bool,
    pub changed_column: bool,
    pub rows: i64,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub defect: Option<Defect>,
    pub tables: Vec<TablePlan>,
    pub batch_rows: usize,
    pub keys: i64,
    /// One call in so many fails.
    pub fault_rarity: u32,
    pub steps: usize,
    pub zombies: bool,
    pub shifts: bool,
    pub bypasses: bool,
    pub ddl: bool,
    pub requests: bool,
    pub moves: bool,
    pub lagging_scn: bool,
    pub poll_ms: u32,
}

impl TablePlan {
    pub fn has_feed(&self) -> bool {
        matches!(self.method, Method::Tracking | Method::Cdc)
    }

    pub fn has_log(&self) -> bool {
        matches!(self.method, Method::EveryChange | Method::NetChange)
    }
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        use Method::{Cdc, EveryChange, NetChange, RowScn, Tracking, WholeRows};
        let mut rng = fastrand::Rng::with_seed(seed);
        let keys = [4, 12, 40][rng.usize(..3)];
        let has_feeds = rng.u8(..5) == 0;
        let tables = (0..rng.usize(1..=3)).map(|_| {
            let methods = [
                EveryChange,
                EveryChange,
                EveryChange,
                NetChange,
                NetChange,
                RowScn,
                RowScn,
                WholeRows,
            ];
            let methods = if has_feeds {
                &[Tracking, Cdc][..]
            } else {
                &methods
            };
            let method = methods[rng.usize(..methods.len())];
            TablePlan {
                method,
                shared: matches!(method, EveryChange | NetChange) && rng.u8(..4) == 0,
                changed_column: method == RowScn && rng.bool(),
                rows: rng.i64(0..=keys),
            }
        });
        Self {
            seed,
            defect: None,
            tables: tables.collect(),
            batch_rows: [2, 3, 7, 10_000][rng.usize(..4)],
            keys,
            fault_rarity: [60, 300, 3000][rng.usize(..3)],
            steps: rng.usize(200..900),
            zombies: rng.bool(),
            shifts: rng.u8(..3) == 0,
            bypasses: rng.u8(..3) == 0,
            ddl: rng.u8(..4) == 0,
            requests: rng.u8(..3) == 0,
            moves: rng.u8(..6) == 0,
            lagging_scn: rng.u8(..3) == 0,
            poll_ms: [10, 200][rng.usize(..2)],
        }
    }

    /// With the first table in `lane`.
    pub fn config(&self, lane: &str) -> Config {
        let mut text = format!(
            "name = 'sim'\nbatch_rows = {}\npoll_interval = '{}ms'\nscan_budget = 0.5\n\
             [oracle]\nconnect = '-'\nuser = '-'\npassword = '-'\nrefresh_interval = '2s'\n\
             [kafka]\nbrokers = '-'\n[schema_registry]\nurl = 'http://-'\n",
            self.batch_rows, self.poll_ms
        );
        for place in 0..self.tables.len() {
            let lane = if place == 0 { lane } else { "default" };
            text += &format!("[[table]]\nname = 'APP.T{place}'\nlane = '{lane}'\n");
        }
        Config::parse(&text, Role::Publisher, &|_| None).unwrap()
    }
}
