"""The inspection of data files, from which `carecurve init` writes a study file."""
