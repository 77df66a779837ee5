"""Dense, sparse and lazy data sources, their targets, shuffling and scaling."""
