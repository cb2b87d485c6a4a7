"""What a compile reads from Python: functions' source, and the guards on host state."""
