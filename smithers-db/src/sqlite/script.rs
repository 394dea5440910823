//! Statements and their values, before they are sent.

use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments as _, Encode, Sqlite, Type};

/// The values for a statement's parameters.
#[derive(Default)]
pub(crate) struct Arguments(pub(super) SqliteArguments);

impl Arguments {
    pub fn bind<'t>(&mut self, value: impl Encode<'t, Sqlite> + Type<Sqlite>) -> &mut Self {
        self.0.add(value).expect("text, bytes and signed integers always encode");
        self
    }
}

macro_rules! args {
    () => { $crate::sqlite::Arguments::default() };
    ($($value:expr),+ $(,)?) => {{
        let mut arguments = $crate::sqlite::Arguments::default();
        $(arguments.bind($value);)+
        arguments
    }};
}
pub(crate) use args;

/// An `INSERT` for any number of rows.
pub(crate) struct Insert {
    /// Everything up to and including `VALUES`.
    pub head: &'static str,
    /// One row's parameters, in brackets.
    pub row: &'static str,
    /// A conflict clause, or nothing.
    pub tail: &'static str,
}

/// Statements that return nothing, and the values for all of them.
#[derive(Default)]
pub(super) struct Script {
    pub sql: String,
    pub arguments: Arguments,
}

impl Script {
    /// Adds one statement for `rows`, of which there must be some.
    pub fn insert<R>(
        &mut self,
        insert: &Insert,
        rows: impl ExactSizeIterator<Item = R>,
        bind: &mut impl FnMut(&mut Arguments, R),
    ) {
        // Each parameter takes two characters of the row.
        self.arguments.0.reserve(rows.len() * insert.row.len() / 2, 0);
        self.sql.push_str(insert.head);
        for row in rows {
            self.sql.extend([insert.row, ","]);
            bind(&mut self.arguments, row);
        }
        self.sql.pop();
        self.sql.extend([insert.tail, ";"]);
    }
}
