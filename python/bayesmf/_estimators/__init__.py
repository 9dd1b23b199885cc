"""The estimators, which join the sources, the core, the results and the storage."""
