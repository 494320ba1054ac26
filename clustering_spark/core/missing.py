"""How people write that a value is missing."""

# In lower case, with no space around them.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"})
