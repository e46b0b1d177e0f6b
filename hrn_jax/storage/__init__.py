"""What is kept on disk: work directories, checkpoints, weight files and the hub's models."""
