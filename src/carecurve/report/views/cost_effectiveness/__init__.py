"""The view of a cost-effectiveness analysis."""
