"""Cost-effectiveness: incremental costs weighed against quality-adjusted life years."""
