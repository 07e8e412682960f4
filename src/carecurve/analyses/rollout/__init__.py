"""Programs that start at different times: staggered rollouts and stepped-wedge trials."""
