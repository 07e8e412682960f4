"""Manuscript tables of a result, and their export to Word and LaTeX."""
