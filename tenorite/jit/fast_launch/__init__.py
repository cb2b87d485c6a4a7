"""Generated functions that repeat a launch that the full path has made once."""
