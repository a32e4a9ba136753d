"""Measures Firsthand beside its peers. bench/run is the front door."""
