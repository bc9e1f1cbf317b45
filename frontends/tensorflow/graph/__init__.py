"""The source graph as records, with its conditionals and loops recovered. Nothing here builds IR."""
