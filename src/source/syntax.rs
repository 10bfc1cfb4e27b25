//! Pieces of SQL that the databases write alike, but for their quotes.

use crate::model::{Column, Table, TableName};

/// The characters that open and close a name.
pub struct Quoting(pub char, pub char);

impl Quoting {
    pub fn name(&self, name: &str) -> String {
        let Self(open, close) = self;
        let escaped = name.replace(*close, &format!("{close}{close}"));
        format!("{open}{escaped}{close}")
    }

    pub fn object(&self, schema: &str, name: &str) -> String {
        format!("{}.{}", self.name(schema), self.name(name))
    }

    pub fn table(&self, name: &TableName) -> String {
        self.object(&name.schema, &name.table)
    }

    pub fn column(&self, alias: &str, column: &Column) -> String {
        format!("{alias}.{}", self.name(&column.name))
    }

    pub fn key_list(&self, alias: &str, table: &Table) -> String {
        let columns: Vec<_> = table.key_columns().map(|c| self.column(alias, c)).collect();
        columns.join(", ")
    }

    pub fn keys_equal(&self, a: &str, b: &str, table: &Table) -> String {
        let equal = |c| format!("{} = {}", self.column(a, c), self.column(b, c));
        let terms: Vec<_> = table.key_columns().map(equal).collect();
        terms.join(" AND ")
    }
}

/// A `WHERE` clause, or nothing.
pub fn filter(terms: &[String]) -> String {
    match terms {
        [] => String::new(),
        terms => format!(" WHERE {}", terms.join(" AND ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_close_its_own_quotes() {
        assert_eq!(Quoting('"', '"').name(r#"a"; --"#), r#""a""; --""#);
        assert_eq!(Quoting('[', ']').name("[a]; --"), "[[a]]; --]");
    }
}
