"""From an event log to audiences."""
