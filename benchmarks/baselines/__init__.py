"""The methods that simcalib is measured against."""
