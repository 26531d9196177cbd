"""Conditioning on a row's observed entries, and the Mercer functions of completion."""
