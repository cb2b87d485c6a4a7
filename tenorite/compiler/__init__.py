"""The compile driver: from a function and its argument types to PTX, through the disk cache."""
