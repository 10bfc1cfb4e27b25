//! Key ranges as conditions that an index serves.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use crate::capture::Rows;
use crate::model::{Bound, Cell, Result};

/// A key column, how it compares, whether equal also passes, and the value.
pub type Term<'a> = (usize, Ordering, bool, &'a str);

/// Splits a range of a composite key into conditions of the form `a = ? AND b > ?`, in key order.
/// Each is one index range. Neither database orders tuples, and with `OR` they would scan all the
/// rows of a first column's value for each chunk.
pub fn pieces<'a>(
    columns: usize,
    after: Option<&'a Bound>,
    through: Option<&'a Bound>,
) -> Vec<Vec<Term<'a>>> {
    let shared = match after.zip(through) {
        Some((after, through)) => after
            .iter()
            .zip(through)
            .take_while(|(a, b)| a == b)
            .count(),
        None => 0,
    };
    let piece = |bound: &'a Bound, column: usize, order: Ordering| {
        let terms = bound.iter().take(column + 1).enumerate();
        let terms = terms.map(|(place, value)| match place == column {
            true => (
                place,
                order,
                order == Less && place + 1 == columns,
                &**value,
            ),
            false => (place, Equal, true, &**value),
        });
        terms.collect::<Vec<Term>>()
    };
    if shared == columns {
        return Vec::new();
    }
    let mut pieces = Vec::new();
    let mut middle = Vec::new();
    if let Some(after) = after {
        let deeper = (shared + 1..columns).rev();
        pieces.extend(deeper.map(|column| piece(after, column, Greater)));
        middle = piece(after, shared, Greater);
    }
    middle.extend(through.and_then(|through| piece(through, shared, Less).pop()));
    pieces.push(middle);
    if let Some(through) = through {
        pieces.extend((shared + 1..columns).map(|column| piece(through, column, Less)));
    }
    pieces
}

/// Reads the results of a range's pieces in turn, as `Source::read_range` says.
pub fn read(
    results: impl Iterator<Item = Result<impl Rows>>,
    limit: usize,
    take: &mut dyn FnMut(&[Cell]) -> Result<bool>,
) -> Result<bool> {
    let mut taken = 0;
    for rows in results {
        let mut rows = rows?;
        while let Some(row) = rows.next()? {
            taken += 1;
            if !take(row)? || taken == limit {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

pub fn operator(order: Ordering, or_equal: bool) -> &'static str {
    match (order, or_equal) {
        (Equal, _) => "=",
        (Greater, _) => ">",
        (Less, false) => "<",
        (Less, true) => "<=",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_of_any_range_give_its_keys_once_and_in_order() {
        let digits = |n: u32| -> Bound { [n / 9, n / 3 % 3, n % 3].map(|d| d.to_string()).into() };
        let keys: Vec<_> = (0..27).map(digits).collect();
        let bounds = || std::iter::once(None).chain(keys.iter().map(Some));
        for (after, through) in bounds().flat_map(|a| bounds().map(move |t| (a, t))) {
            if after.zip(through).is_some_and(|(a, t)| a > t) {
                continue;
            }
            let passes = |key: &Bound, &(place, order, or_equal, value): &Term| {
                let found = key[place].as_str().cmp(value);
                found == order || or_equal && found == Equal
            };
            let mut read = Vec::new();
            for terms in pieces(3, after, through) {
                read.extend(
                    keys.iter()
                        .filter(|key| terms.iter().all(|t| passes(key, t))),
                );
            }
            let inside = |key: &&Bound| Some(*key) > after && through.is_none_or(|t| *key <= t);
            assert_eq!(read, keys.iter().filter(inside).collect::<Vec<_>>());
        }
    }
}
