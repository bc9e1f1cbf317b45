"""The walk that lowers a structured graph, with its calls, conditionals and loops."""
