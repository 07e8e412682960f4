"""What an analysis returns."""
