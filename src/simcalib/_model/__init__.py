"""The statistical models of a table with gaps. They know no store, metric or id."""
