"""What each Python operation means for each kind of value. It never sees the syntax tree."""
