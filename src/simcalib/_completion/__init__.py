"""The methods behind `complete`. All work on standardised tables, with NaN in the gaps."""
