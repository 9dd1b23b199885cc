"""How far a fit can be believed, found by fitting again."""
