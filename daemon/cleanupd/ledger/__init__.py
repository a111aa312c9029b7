"""The SQLite ledger: its schema, writes and queries."""
