"""Multi-defendant legal judgment prediction by hierarchical reasoning."""
