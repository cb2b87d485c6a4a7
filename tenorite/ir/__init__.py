"""Support that all dialects share: building ops, locations, traits, symbols and common ops."""
