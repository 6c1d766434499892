"""The array graph -> statements, which `polyhedral` schedules into a loop tree."""
