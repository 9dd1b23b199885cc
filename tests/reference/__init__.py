"""Plain, slow NumPy twins of the engine's mathematics. They share no code with bayesmf."""
