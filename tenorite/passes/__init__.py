"""Passes over the IR, and the analyses that they share."""
