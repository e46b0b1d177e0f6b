"""The machines that a run finds itself on: their devices, and the other processes."""
