"""Turns outboxes into one page and three tables. Knows nothing of databases or of fitting."""
