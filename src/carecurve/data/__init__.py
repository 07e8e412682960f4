"""Read files and validate them into a panel."""
