"""The presentation of a rollout."""
