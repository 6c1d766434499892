"""Relations, dependences and schedules. No other package imports islpy."""
