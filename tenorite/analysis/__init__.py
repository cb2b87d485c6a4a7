"""Analyses: facts about a function that are computed without changing it."""
