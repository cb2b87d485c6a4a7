"""Runs users' passes and rewrite rules. Only these passes import the frontend."""
