"""What the entries say of each column alone, and the way from a table's units to a model's."""
