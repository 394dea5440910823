//! State, history, tasks and the journal of Smithers workflows, in SQLite.
