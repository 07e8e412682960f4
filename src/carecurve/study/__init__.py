"""The study file, and the evaluation that it describes."""
