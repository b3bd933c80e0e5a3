"""The tasks that a model learns with PENCIL: QBF, SAT and Einstein's puzzle."""
