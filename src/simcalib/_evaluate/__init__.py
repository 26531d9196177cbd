"""`evaluate`: the estimators beside simple fills, on the user's own rows."""
